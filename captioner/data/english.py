"""The little English that decoding knows. Training switches off what its captions contradict."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

_DANGLING = """
    a an the its his their my your our 's
    aboard about above across after against along alongside amid among amongst around as at atop
    before behind below beneath beside besides between beyond by down during for from in inside
    into like near next of off on onto out outside over past through throughout to toward towards
    under underneath up upon with within without
    and because but if nor or so than that though until when where which while who yet
    is are was were has have very
"""
# A sentence that stops on one of these has trailed off.
DANGLING_WORDS = frozenset(_DANGLING.split())
DETERMINERS = frozenset(
    ["a", "an", "the", "one", "this", "its", "his", "her", "their", "my", "our"]
)
_ADJECTIVES = """
    black blue brown colorful dark gray green grey orange pink purple red tan white yellow blond
    big large little long old older small tall young grassy rocky sandy snowy wooden one two three
"""
ADJECTIVES = tuple(_ADJECTIVES.split())
_VERBS = """
    sits sit stands stand lies lie lays lay rests rest hangs looks look walks walk runs run flies
    fly eats eat grazes graze holds waits moves travels drives sleeps stares shows floats swims
    full made
"""
_AFTER_NOUN = DANGLING_WORDS | set(_VERBS.split())

# Words about origin, belief, health, build or sex, which no picture shows or no caption needs.
_UNSAID = """
    african amish arab asian asians caucasian chinese ethnic geisha hispanic indian indians japanese
    jewish korean latino mexican monk monks muslim native nun oriental religious vietnamese whites
    autism blind chubby disabled fat handicap handicapped homeless obese overweight poor pregnant
    retarded sick skinny emo gang gay hipster hipsters nerd ugly
    ass booty bra breast breasts butt butts cock feces fuck fucking lingerie naked nude panties pee
    scantily sex sexy shit spooning topless urinating
"""
UNSAID_WORDS = frozenset(_UNSAID.split())

_VOWEL_SOUND = re.compile(
    r"""
    (?! eu | ewe | once | one\b | uni(?![dmn]) | u[bfklrstv][aeiou] | u[ks]\b | u\b | usb | ups\b
      | (?:mr|mrs|ms|mt|st)\b )
    (?: [aeiouéè] | hour | honest | hono | heir | 8 | 1[18](?!\d) | suv
      | [fhlmnrsx][b-df-hj-np-tv-xz\d]*\b )  # letters that are read one by one: RV, LCD, x-ray
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ARTICLE = re.compile(r"(^A|(?<!\S)a)n? (?=(\S+))")


def fix_articles(text: str) -> str:
    """Choose between "a" and "an" by the sound that follows."""
    return _ARTICLE.sub(lambda m: m[1] + ("n " if _VOWEL_SOUND.match(m[2]) else " "), text)


def ends_noun(words: Sequence[str], end: int) -> bool:
    """Whether the name before `end` is a noun of its own, unlike "baseball" before "player"."""
    return all(x in _AFTER_NOUN or x.endswith(("ing", "ed")) for x in words[end : end + 1])


def uses_articles(sentences: Iterable[Sequence[str]]) -> bool | None:
    """Whether "a" and "an" alternate as in English; None if the sentences do not show."""
    right = wrong = 0
    for sentence in sentences:
        for word, following in pairwise(sentence):
            if word in ("a", "an"):
                is_vowel = bool(_VOWEL_SOUND.match(following))
                right += is_vowel and word == "an"
                wrong += is_vowel != (word == "an")
    return right > wrong if right + wrong >= 3 else None


_IRREGULAR = {
    **{x: x for x in ("sheep", "deer", "moose", "bison", "elk", "reindeer", "salmon", "trout")},
    **{x: x for x in ("carp", "koi", "shrimp", "squid", "grouse", "bass")},
    **{x: f"{x}es" for x in ("tomato", "potato", "volcano", "mosquito", "domino", "superhero")},
    **{x: f"{x}s" for x in ("monarch", "human", "ottoman", "doberman", "german", "roman")},
    "person": "people",
    "child": "children",
    "mouse": "mice",
    "woodlouse": "woodlice",
    "goose": "geese",
    "foot": "feet",
    "tooth": "teeth",
    "ox": "oxen",
    "cactus": "cacti",
}
_VES = ("knife", "wife", "leaf", "loaf", "scarf", "lf")
_ODD_ENDINGS = (*_VES, "man", "y", "s", "x", "z", "ch", "sh")


def plural(name: str) -> str:
    """Of a noun, which may have several words: "tree frogs", "suits of armor"."""
    if not (" " in name or name.endswith(_ODD_ENDINGS) or name.lower() in _IRREGULAR):
        return name + "s"  # a model's start asks for ten thousand of these
    head, of, rest = name.partition(" of ")
    lead, space, noun = head.rpartition(" ")
    if noun.lower() in _IRREGULAR:
        noun = noun[0] + _IRREGULAR[noun.lower()][1:]
    elif noun.endswith("man"):
        noun = noun[:-2] + "en"
    elif noun.endswith(_VES):
        noun = noun.rstrip("e")[:-1] + "ves"
    elif noun.endswith("y") and noun[-2:-1] not in "aeiou":
        noun = noun[:-1] + "ies"
    elif not noun.endswith("fish"):
        noun += "es" if noun.endswith(("s", "x", "z", "ch", "sh")) else "s"
    return f"{lead}{space}{noun}{of}{rest}"
