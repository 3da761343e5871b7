"""Porter's second English stemmer, which is part of METEOR's definition and so must not move.

Snowball 3 has since changed its rules, and nltk, whose stems these are, takes longer to import
than METEOR takes on 5,000 pictures.
"""

import re


def _table(text: str) -> dict[str, str]:
    """From "ending>replacement", longest first."""
    pairs = (item.partition(">") for item in text.split())
    return dict(sorted(((old, new) for old, _, new in pairs), key=lambda pair: -len(pair[0])))


_WHOLE_WORDS = _table("""
    skis>ski skies>sky dying>die lying>lie tying>tie idly>idl gently>gentl ugly>ugli early>earli
    only>onli singly>singl proceeded>proceed proceeding>proceed exceeded>exceed exceeding>exceed
    succeeded>succeed succeeding>succeed
""") | {word: word for word in ("sky", "news", "howe", "atlas", "cosmos", "bias", "andes")}
_UNINFLECTED = re.compile("(inning|outing|canning|herring|earring|proceed|exceed|succeed)s?")
_STEP_2 = _table("""
    tional>tion enci>ence anci>ance abli>able entli>ent izer>ize ization>ize ational>ate ation>ate
    ator>ate alism>al aliti>al alli>al fulness>ful ousli>ous ousness>ous iveness>ive iviti>ive
    biliti>ble bli>ble ogi>og fulli>ful lessli>less li
""")
_STEP_3 = _table("tional>tion ational>ate alize>al icate>ic iciti>ic ical>ic ful ness ative")
_STEP_4 = _table("al ance ence er ic able ible ant ement ment ent ism ate iti ous ive ize ion")
_ENDINGS_2, _ENDINGS_3, _ENDINGS_4 = map(tuple, (_STEP_2, _STEP_3, _STEP_4))
_PRECEDED_BY = {"ogi": "l", "li": "cdeghkmnrt", "ion": "st"}
# As in nltk, a region that starts inside one of these endings is lost with it.
_REPLACED_WHOLE = _table("""
    eed eedly izer ization ational ation ator alism aliti alli ousli ousness iveness iviti biliti
    bli icate iciti ical
""")
_PAST = ("eedly", "ingly", "edly", "eed", "ing", "ed")
_VOWEL = re.compile("[aeiouy]")
_SYLLABLE = re.compile(".*?[aeiouy][^aeiouy]", re.S)
_PREFIX = re.compile("gener|commun|arsen")
_SHORT = re.compile(r"[^aeiouy][aeiouy][^aeiouywxY]\Z")
_APOSTROPHES = str.maketrans("’‘‛", "'''")


class _Word:
    """`r1` and `r2` are the lengths of Porter's two regions, which end where the word does."""

    def __init__(self, text: str) -> None:
        first = _PREFIX.match(text) or _SYLLABLE.match(text)
        second = first and _SYLLABLE.match(text, first.end())
        self.text = text
        self.r1, self.r2 = (len(text) - x.end() if x else 0 for x in (first, second))

    def ending(self, endings: tuple[str, ...]) -> str:
        is_there = self.text.endswith(endings)
        return next(filter(self.text.endswith, endings)) if is_there else ""

    def replace(self, old: str, new: str = "") -> None:
        shared = len(new) if old.startswith(new) else len(new) - 1  # or all but a final e
        kept = 0 if old in _REPLACED_WHOLE else shared
        cut, added = len(old) - kept, new[kept:]
        self.text = self.text[: len(self.text) - cut] + added
        self.r1, self.r2 = (r - cut + len(added) if r >= cut else 0 for r in (self.r1, self.r2))

    def may_lose(self, ending: str, region: int) -> bool:
        if not 0 < len(ending) <= region:
            return False
        return ending not in _PRECEDED_BY or self.text[-len(ending) - 1] in _PRECEDED_BY[ending]


def stem(text: str) -> str:
    text = text.lower()
    if len(text) <= 2 or text in _WHOLE_WORDS:
        return _WHOLE_WORDS.get(text, text)
    if whole := _UNINFLECTED.fullmatch(text):
        return whole[1]
    text = text.translate(_APOSTROPHES).removeprefix("'")
    word = _Word(re.sub(r"(\A|[aeiouy])y", r"\1Y", text) if "y" in text else text)  # a consonant
    _inflections(word)

    if word.may_lose(ending := word.ending(_ENDINGS_2), word.r1):
        is_outside_r2 = word.r2 < len(ending)
        word.replace(ending, _STEP_2[ending])
        if is_outside_r2 and ending in ("ational", "ation", "ator", "iveness", "iviti"):
            word.r2 = 1
    ending = word.ending(_ENDINGS_3)
    if word.may_lose(ending, word.r2 if ending == "ative" else word.r1):
        word.replace(ending, _STEP_3[ending])
    if word.may_lose(ending := word.ending(_ENDINGS_4), word.r2):
        word.replace(ending)

    text = word.text
    is_long = len(text) >= 4 and not _SHORT.search(text[:-1])
    if (word.r2 and text.endswith(("ll", "e"))) or (word.r1 and is_long and text.endswith("e")):
        text = text[:-1]
    return text.replace("Y", "y")


def _inflections(word: _Word) -> None:
    """Steps 0 and 1: possessives, plurals, -ed, -ing, and a final y."""
    if ending := word.ending(("'s'", "'s", "'")):
        word.replace(ending)
    ending = word.ending(("sses", "ied", "ies", "us", "ss", "s"))
    if ending in ("sses", "ied", "ies"):
        word.replace(ending, ending[:-2] if ending == "sses" or len(word.text) > 4 else "ie")
    elif ending == "s" and _VOWEL.search(word.text[:-2]):
        word.replace("s")

    ending = word.ending(_PAST)
    if ending.startswith("eed"):
        if word.r1 >= len(ending):
            word.replace(ending, "ee")
    elif ending and _VOWEL.search(word.text[: -len(ending)]):
        word.replace(ending)
        if word.text.endswith(("at", "bl", "iz")):
            word.text += "e"
            word.r1 += 1
            word.r2 += len(word.text) > 5 or word.r1 >= 3
        elif word.text.endswith(("bb", "dd", "ff", "gg", "mm", "nn", "pp", "rr", "tt")):
            word.replace(word.text[-1])
        elif not word.r1 and (
            _SHORT.search(word.text) or re.fullmatch("[aeiouy][^aeiouy]", word.text)
        ):
            word.text += "e"
    if len(word.text) > 2 and word.text[-1] in "yY" and not _VOWEL.match(word.text[-2]):
        word.text = word.text[:-1] + "i"
