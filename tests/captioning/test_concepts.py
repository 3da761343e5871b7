"""A toy model whose pooled vector is its logits, and whose decoder has a fixed taste."""

from itertools import pairwise

import numpy as np
import pytest

from captioner import CaptionerError, CaptionOptions
from captioner.captioning.concept_describer import describer_for
from captioner.captioning.describer import Batch
from captioner.captioning.glossary import Glossary
from captioner.captioning.recognition import FORMS
from captioner.captioning.subjects import PLACEHOLDERS, GuidedSteps
from captioner.data.concepts import Concept
from captioner.data.encoders import CLIP
from captioner.data.model_file import Habits, Header, ModelFile
from captioner.data.vocabulary import END
from captioner.training.captioning.extra_style import with_rarity

CONCEPTS = (
    Concept("animal"),
    Concept("bird", 0),
    Concept("owl", 1),
    Concept("frog", 0),
    Concept("tree frog", 3),
    Concept("bullfrog", 3),
    Concept("Hyla", 3, "seen"),
    Concept("rice", number="mass"),
    Concept("branch"),
    Concept("toad", 0),
    Concept("eel", 0),
)
NAMES = [*(x.name for x in CONCEPTS), *FORMS]
ONE, MANY, SOME = PLACEHOLDERS.values()
WORDS = ("a", "green", "bird", "birds", "on", "branch", "two", ONE, MANY, SOME)
TASTE = [
    (["a", "green", "bird", "on", "branch"], 0),
    (["a", "green", ONE, "on", "branch"], -1),
    (["two", "birds", "on", "branch"], -2),
    (["two", MANY, "on", "branch"], -3),
    (["a", SOME, "on", "branch"], -3),
    ([SOME, "on", "branch"], -4),
    ([SOME], -6),
]


def toy_model(concepts=CONCEPTS):
    header = Header(
        arch="adaptive",
        settings={},
        encoder=CLIP.spec(),
        words=WORDS,
        habits=Habits(max_length=8, one_article=True),
        concepts=concepts,
    )
    width, count = len(NAMES), len(CONCEPTS)
    eye, zeros = np.eye(width, dtype=np.float32), np.zeros(width, np.float32)
    cues = eye[:count].copy()
    cues[NAMES.index("toad")] = cues[NAMES.index("frog")]  # near-synonyms
    parts = {"weight": eye[:count], "bias": zeros[:count], "cues": cues}
    parts |= {"form_weight": eye[count:], "form_bias": zeros[count:]}
    parts |= {"art_weight": eye[count + 1 : count + 3] - eye[count], "art_bias": zeros[:2]}
    # Only a branch's presence is known: it is in every picture but those of rice.
    parts |= {"presence_weight": -eye[[NAMES.index("rice")]], "presence_bias": np.float32([-8])}
    parts["common"] = np.array([NAMES.index("branch")])
    projection = {"grid_mean": zeros, "grid_basis": eye, "pooled_mean": zeros, "gain": np.ones(1)}
    return ModelFile(header, {}).with_part("concepts", parts).with_part("projection", projection)


MODEL = toy_model()


class Bigrams:
    def __init__(self, *_):
        self.table = np.full((len(MODEL.vocabulary),) * 2, -50, np.float32)
        for words, liking in reversed(TASTE):
            for before, after in pairwise([END, *map(MODEL.vocabulary.numbers.get, words), END]):
                self.table[before, after] = liking - 0.1

    def step(self, words):
        return self.table[words]

    def keep(self, *_):
        pass


def describe(*pictures, model=MODEL, **options):
    odds = [[({"photo": 0.1} | shares).get(x, 1e-7) for x in NAMES] for shares in pictures]
    batch = Batch(Bigrams, np.log(odds, dtype=np.float32), [b""] * len(pictures))
    return [x.caption for x in describer_for(model, CaptionOptions(5, **options)).describe(batch)]


CASES = [
    ({"bird": 1}, "A green bird on branch."),
    ({"owl": 1}, "A green bird on branch."),  # true, so it stands
    ({"tree frog": 1}, "A green tree frog on branch."),
    ({"tree frog": 0.5, "bullfrog": 0.5}, "A green frog on branch."),
    ({"Hyla": 1}, "A green frog on branch."),
    ({"rice": 1}, "Rice."),
    ({"eel": 1, "drawing": 1}, "A drawing of an eel."),
    ({"bird": 1, "screenshot": 1}, "A screenshot."),
    ({"bird": 0.5, "rice": 0.5, "logo": 1}, "A logo or icon."),
]


def test_each_picture_of_a_batch_gets_what_is_recognized_in_it():
    pictures, texts = zip(*CASES, strict=True)
    captions = describe(*pictures)
    assert tuple(x.text for x in captions) == texts
    assert [x.kind for x in captions[-4:]] == ["photo", "drawing", "screenshot", "logo"]


def test_confidence_follows_the_belief_in_the_subject():
    sure, torn, none = describe({"eel": 1}, {"eel": 0.6, "rice": 0.4}, {"screenshot": 1})
    assert 1 > sure.confidence > torn.confidence > none.confidence == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sks bird", "A green sks bird on branch."),
        ("sks birds", "Two sks birds on branch."),
        ("zxq", "A green zxq on branch."),
        ("Rex", "Rex on branch."),
        ("my owl", "My owl on branch."),
    ],
)
def test_the_users_name_for_the_subject_is_used(name, text):
    photo, drawing = describe({"bird": 1}, {"bird": 1, "drawing": 1}, mention=name)
    assert photo.text == text
    assert drawing.text.startswith("A drawing of")
    assert name in drawing.text


def test_a_ban_holds_for_plurals_and_for_concepts():
    [bird, frog] = describe({"bird": 1}, {"tree frog": 1}, banned=("bird", "frog"), keywords=3)
    assert "bird" not in bird.text + str(bird.keywords)
    assert "frog" not in frog.text + str(frog.keywords)


def test_a_prefix_supports_nothing():
    assert "tree frog on" in describe({"tree frog": 1}, prefix="frog,")[0].text


def test_keywords_are_ranked_sure_and_distinct():
    picture = {"frog": 0.4, "toad": 0.3, "owl": 0.2, "branch": 0.001, "eel": 0.001}
    assert describe(picture, keywords=5)[0].keywords == ("frog", "owl", "branch")
    assert describe(picture, keywords=1)[0].keywords == ("frog",)
    assert describe({"bird": 1, "map": 1}, keywords=5)[0].keywords == ("map",)


def test_a_model_without_concepts_says_what_it_lacks():
    with pytest.raises(CaptionerError, match="need a model with concepts"):
        describe({"bird": 1}, model=toy_model(()), keywords=3)


def test_a_text_is_led_through_a_placeholder_for_what_the_decoder_cannot_say():
    lead = describer_for(MODEL, CaptionOptions()).lead("A tree frog on branch")
    assert [MODEL.vocabulary.words[x] for x in lead.words] == ["a", ONE, "on", "branch"]
    assert lead.places == [0, 1, 1, 2, 3]
    assert lead.cue[NAMES.index("tree frog")] == 1


def test_the_top_of_a_tree_does_not_stand_in_for_a_sure_subject():
    glossary = Glossary.of(MODEL)
    odds = [[{"eel": 1}.get(name, 1e-7) for name in NAMES]]
    [seen] = glossary.recognizer.look(np.log(odds, dtype=np.float32))
    assert glossary.misses("an animal", seen, NAMES.index("eel"))
    assert not glossary.misses("an animal", seen, NAMES.index("animal"))


def test_only_a_rare_subject_is_described_in_the_extra_style():
    def pooled(*names):
        odds = [[{name: 1, "photo": 0.1}.get(x, 1e-7) for x in NAMES] for name in names]
        return np.log(odds, dtype=np.float32)

    def flags(model):
        cues = []

        def begin(rows, some):
            cues.append(some)
            return Bigrams()

        batch = Batch(begin, pooled("bird", "eel"), [b""] * 2)
        described = describer_for(model, CaptionOptions()).describe(batch)
        assert [x.is_extra for x in described] == [bool(cue[-1]) for cue in cues[0]]
        return [x.is_extra for x in described]

    usual = pooled(*["bird"] * 9, "rice")
    assert flags(with_rarity(MODEL, usual, usual, 0.05)) == [False, True]
    assert flags(MODEL) == [False, False]


def with_rare(model, *names):
    rarity = np.float32([2 * (x.name in names) for x in CONCEPTS])
    return model.with_part("extra_style", {"rarity": rarity, "bar": np.ones(1, np.float32)})


def with_presence(name, logit):
    """The one thing whose presence is known, and the same for every picture."""
    weight, common = np.zeros((1, len(NAMES)), np.float32), np.array([NAMES.index(name)])
    parts = {"presence_weight": weight, "presence_bias": np.float32([logit]), "common": common}
    return MODEL.with_part("concepts", MODEL.part("concepts") | parts)


def look(model, name):
    odds = [[{name: 1, "photo": 0.1}.get(x, 1e-7) for x in NAMES]]
    return Glossary.of(model).recognizer.look(np.log(odds, dtype=np.float32))[0]


@pytest.mark.parametrize(
    ("name", "logit", "is_rare"), [("bird", 2, False), ("bird", 0, True), ("animal", 2, True)]
)
def test_a_rare_kind_of_a_familiar_animal_keeps_the_first_style(name, logit, is_rare):
    assert look(with_rare(with_presence(name, logit), "owl"), "owl").is_rare == is_rare


def test_an_unusual_picture_loses_a_doubtful_last_phrase():
    doubtful, likely = with_presence("branch", -1), with_presence("branch", 1)
    [cut, usual] = describe({"eel": 1}, {"toad": 1}, model=with_rare(doubtful, "eel"))
    assert (cut.text, usual.text) == ("A green eel.", "A green toad on branch.")
    assert describe({"eel": 1}, model=with_rare(likely, "eel"))[0].text.endswith("eel on branch.")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("an eel lying on a branch with a frog on it", "an eel"),
        ("a frog on a branch next to an eel", "a frog on a branch next to an eel"),
        ("a frog", "a frog"),
        ("an eel trap with a frog", "an eel trap with a frog"),  # "an eel" would be another thing
    ],
)
def test_a_sentence_is_cut_only_after_a_noun_and_keeps_what_is_believed(text, kept):
    model, words = with_rare(with_presence("branch", -1), "eel"), text.split()
    assert words[: Glossary.of(model).trusted(words, look(model, "eel"))] == kept.split()


def test_a_sentence_is_not_cut_after_a_colour_that_is_a_thing_too():
    model = with_rare(toy_model((*CONCEPTS[:-1], Concept("orange"))), "frog")
    words = ["an", "orange", "and", "white", "owl"]
    assert Glossary.of(model).trusted(words, look(model, "frog")) == len(words)


@pytest.mark.parametrize(("word", "may_end"), [("bird", True), ("birds", False), ("green", False)])
def test_an_article_needs_a_singular_noun_before_the_end(word, may_end):
    vocabulary, steps = MODEL.vocabulary, Bigrams()
    guided = GuidedSteps(steps, vocabulary, [None], np.zeros((1, len(vocabulary)), np.float32))
    for number in vocabulary.encode(f"a {word}"):
        log_probs = guided.step(np.array([[number]]))
    assert (log_probs[0, 0, END] == steps.table[number, END]) == may_end
