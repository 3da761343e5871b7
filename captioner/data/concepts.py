"""The things that a model can name, as a tree from general to particular."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from captioner.data.english import plural

Number = Literal["count", "mass", "plural"]

_NUMBERS: dict[str, Number] = {"": "count", "*": "mass", "+": "plural"}
_LISTED = re.compile(r"([?~]?)([^*+=(]+?)(?: \((.+)\))?([*+]?)((?:=[^=]+)*)")
_LONGEST_NAME = 4  # words


class Concept(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    name: str
    parent: int = -1  # an earlier one's place
    use: Literal["said", "seen", "group"] = "said"  # one that is only seen is said as its parent
    number: Number = "count"
    synonyms: tuple[str, ...] = ()
    sense: str = ""

    def forms(self) -> Iterator[tuple[str, bool]]:
        """Each spelling in lower case, and whether it is a plural."""
        for name in map(str.lower, (self.name, *self.synonyms)):
            yield name, self.number == "plural"
            if self.number != "plural":
                yield plural(name), True


def listed_concepts() -> tuple[Concept, ...]:
    """Those of concepts.txt, which explains its marks. A model file holds its own copy."""
    concepts: list[Concept] = []
    places: dict[str, int] = {}

    def add(text: str, parent: int) -> int:
        match = _LISTED.fullmatch(text)
        assert match, text
        mark, name, sense, number, synonyms = match.groups("")
        use: Literal["said", "seen", "group"] = (
            "seen" if mark == "?" else "group" if mark else "said"
        )
        others = tuple(synonyms.split("=")[1:])
        concepts.append(Concept(name, parent, use, _NUMBERS[number], others, sense))
        places[mark + name] = len(concepts) - 1
        return len(concepts) - 1

    for line in Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            head, kinds = line.split(": ")
            parent = places[head] if head in places else add(head, -1)
            for kind in kinds.split(", "):
                add(kind, parent)
    return tuple(concepts)


class ConceptName(msgspec.Struct, frozen=True):
    start: int
    end: int
    senses: tuple[int, ...]  # the concepts of that name
    is_plural: bool


class ConceptTree:
    def __init__(self, concepts: Sequence[Concept]) -> None:
        self.concepts = concepts
        self.lineages: list[tuple[int, ...]] = []  # each concept, then its parent, and so on up
        for place, concept in enumerate(concepts):
            above = self.lineages[concept.parent] if concept.parent >= 0 else ()
            self.lineages.append((place, *above))

    def are_related(self, one: int, other: int) -> bool:
        """Whether one is the other, or a kind of it."""
        return one in self.lineages[other] or other in self.lineages[one]

    def is_person(self, concept: int) -> bool:
        return self.family(concept) == "people"

    def family(self, concept: int) -> str:
        """The name of its tree's top."""
        return self.concepts[self.lineages[concept][-1]].name

    @cached_property
    def names(self) -> dict[str, tuple[tuple[int, ...], bool]]:
        """Each spelling's concepts, and whether it is a plural."""
        names: dict[str, tuple[tuple[int, ...], bool]] = {}
        for place, concept in enumerate(self.concepts):
            for form, is_plural in concept.forms() if concept.use != "group" else ():
                senses, is_plural = names.get(form, ((), is_plural))
                names[form] = (senses if place in senses else (*senses, place)), is_plural
        return names

    def mentions(self, words: Sequence[str]) -> list[ConceptName]:
        """The concepts that lower-case `words` name. The longest name wins: no dog in "hot dog"."""
        found, start = [], 0
        while start < len(words):
            for end in range(min(len(words), start + _LONGEST_NAME), start, -1):
                if named := self.names.get(" ".join(words[start:end])):
                    found.append(ConceptName(start, end, *named))
                    break
            start = end
        return found
