"""Tokens that keep a text as it was written, with its punctuation and the spaces around that.

A word is spelt as scoring's tokenizer would, so that a fine-tuned model still knows it. Punctuation
carries marks for its spacing. They count as white space, which no token holds otherwise.
"""

import re
import unicodedata
from collections.abc import Iterable

_JOINED, CAPITAL_NEXT = "\x1f", "\x1e"  # no space on this side; a new sentence follows
_TOKEN = re.compile(r"(?<=\w)('s)\b|(\w+(?:(?:[-.]|'(?!s\b))\w+)*)|(\S)\3*")
_CLOSED = re.compile(r"[.!?…。！？।။។؟]\W*$")


def written_tokens(text: str) -> list[str]:
    """A last full stop is left out: the model file says when to add it, and a first capital."""
    shape = text if text.isascii() else "".join("x" if _is_in_word(c) else c for c in text)
    tokens = []
    for match in _TOKEN.finditer(shape):
        start, end = match.span()
        token = text[start:end]
        if match[3]:
            token = _JOINED * bool(shape[start - 1 : start].strip()) + token
            token += _JOINED * bool(re.match(r"\w", shape[end : end + 1]))
            token += CAPITAL_NEXT * (
                match[3] in ".!?" and text[end : end + 3].strip()[:1].isupper()
            )
        tokens.append(token)
    return tokens[:-1] if tokens[-1:] == [f"{_JOINED}."] else tokens


def joined(tokens: Iterable[str]) -> str:
    text = " ".join(_JOINED + x if x == "'s" else x for x in tokens)
    text = re.sub(f"{CAPITAL_NEXT}( ?.?)", lambda match: match[1].upper(), text)
    return re.sub(f" ?{_JOINED} ?", "", text).strip()


def is_punctuation(token: str) -> bool:
    return not any(map(str.isalnum, token))


def is_closed(text: str) -> bool:
    """Whether it needs no full stop, as it ends in one or in the like."""
    return bool(_CLOSED.search(text[-4:]))


def _is_in_word(character: str) -> bool:
    """Combining marks and joiners, which `\\w` leaves out."""
    return unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf")
