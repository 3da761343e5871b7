"""Find and replace, in captions and keywords."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated

from msgspec import Meta, Struct

from captioner.labels.label import Shown, tidy

# XML cannot hold these control codes, and no caption needs them.
Text = Annotated[
    str, Meta(max_length=100_000, pattern="^[^\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]*$")
]
# Of a script that has spaces between its words: not Thai, Lao, Burmese, Khmer, Chinese or Japanese.
# To `re`, accents and the vowel signs of India's scripts are no letters.
_LETTER = (
    r"(?:[^\W\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]"
    r"|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
)


class Replacement(Struct, frozen=True, dict=True, rename="camel"):
    """Both texts are taken literally."""

    find: Annotated[str, Meta(min_length=1, max_length=1000)]
    put: Text
    whole_words: bool = True
    match_case: bool = False
    in_keywords: bool = True

    def applied(self, shown: Shown) -> Shown:
        """A caption that would be left empty stays as it is."""
        keywords = shown.keywords
        if self.in_keywords and any(map(self._pattern.search, keywords)):
            keywords = distinct(map(self._replaced, keywords))
        return Shown(self._replaced(shown.text) or shown.text, keywords)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        pattern = re.escape(self.find)
        if self.whole_words:
            pattern = rf"(?<!{_LETTER})" * bool(re.match(_LETTER, self.find)) + pattern
            pattern += rf"(?!{_LETTER})" * bool(re.match(_LETTER, self.find[-1]))
        return re.compile(pattern, 0 if self.match_case else re.IGNORECASE)

    def _replaced(self, text: str) -> str:
        first, *rest = self._pattern.split(text)
        if not rest:
            return text
        if self.put:
            return tidy(self._pattern.sub(self._in_place_of, text))
        for part in rest:
            first = _closed_up(first, part)
        return tidy(first)

    def _in_place_of(self, match: re.Match[str]) -> str:
        """Replacing "a dog" in "A dog runs." keeps the sentence's capital."""
        is_capitalised = match.start() == 0 and match[0][0].isupper() and self.find[0].islower()
        return self.put[0].upper() + self.put[1:] if is_capitalised else self.put


def _closed_up(before: str, after: str) -> str:
    """What is left around something removed, without a doubled space or a stray comma."""
    if before.endswith(" ") and after[:1] in " ,.;:!?":
        before = before.rstrip(" ")
    if before.endswith(",") and after[:1] in ",.":
        before = before[:-1]
    return before + after if before else after.lstrip(", ")


def distinct(keywords: Iterable[str]) -> tuple[str, ...]:
    """Each once, in whatever letter case it came first."""
    found: dict[str, str] = {}
    for keyword in keywords:
        if keyword := " ".join(keyword.split()):
            found.setdefault(keyword.casefold(), keyword)
    return tuple(found.values())
