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
