from collections import Counter

import pytest

from captioner.data.concepts import ConceptTree, listed_concepts
from captioner.data.english import UNSAID_WORDS, plural

TREE = ConceptTree(listed_concepts())


def names(text):
    found = TREE.mentions(text.split())
    return [(TREE.concepts[x.senses[0]].name, x.is_plural) for x in found]


def test_the_list_is_one_tree_without_doubles():
    assert len(TREE.concepts) > 3000
    doubles = Counter((x.name, x.sense, x.use == "group") for x in TREE.concepts)
    assert [name for name, count in doubles.items() if count > 1] == []
    [frog], _ = TREE.names["tree frog"]
    above = [TREE.concepts[x].name for x in TREE.lineages[frog]]
    assert above == ["tree frog", "frog", "amphibian", "animal"]


def test_no_concept_is_said_with_a_word_that_sorts_people():
    said = {word for x in TREE.concepts if x.use == "said" for word in x.name.lower().split()}
    assert not said & UNSAID_WORDS


def test_the_longest_name_wins_in_either_number():
    assert names("two hot dogs and a couch near geese") == [
        ("hot dog", True),
        ("sofa", False),
        ("goose", True),
    ]


@pytest.mark.parametrize(
    "pair",
    [
        "tree frog/tree frogs",
        "wolf/wolves",
        "pocket knife/pocket knives",
        "butterfly/butterflies",
        "monkey/monkeys",
        "church/churches",
        "goldfish/goldfish",
        "bighorn sheep/bighorn sheep",
        "woman/women",
        "Doberman/Dobermans",
        "computer mouse/computer mice",
        "suit of armor/suits of armor",
    ],
)
def test_plurals(pair):
    one, many = pair.split("/")
    assert plural(one) == many
