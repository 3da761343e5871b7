"""The Penn Treebank tokens that caption metrics are defined on, and that models are trained on.

At each position the longest of the rules in `token_rules` wins. Few rules look past a space, so
most captions are cut word by word from a cache.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from sys import intern

from captioner.data.token_rules import CROSSES_SPACE, PLAIN_WORD, RULES, shape_of

# Brackets are missing on purpose: pycocoevalcap lists them in a case that never matches.
_DROPPED = frozenset(["", "''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])


def tokenize(text: str) -> list[str]:
    """A caption's tokens in lower case, without sentence punctuation and quotes.

    A token never holds a space: in `1 1/2` and the like, U+00A0 stands for it.
    """
    return _tokens(text, _cached_lower)


def cased_tokens(text: str) -> list[str]:
    """The tokens of `tokenize`, with the capitals that they were written with."""
    return _tokens(text, _cached_cased)


def _tokens(text: str, cut: Callable[[str], tuple[str, ...]]) -> list[str]:
    if not text.isprintable():
        text = re.sub(r"[\n\r\v\f\u2028\u2029]", " ", text)
    if CROSSES_SPACE.search(text):
        return list(cut(text))
    return list(chain.from_iterable(map(cut, text.split(" "))))


@lru_cache(maxsize=1 << 16)
def _cached_lower(text: str) -> tuple[str, ...]:
    return tuple([intern(token.lower()) for token in _scan(text)])


@lru_cache(maxsize=1 << 16)
def _cached_cased(text: str) -> tuple[str, ...]:
    return tuple(_scan(text))


def _scan(text: str) -> Iterator[str]:
    text += "\n"
    shape = shape_of(text)
    position = 0
    while position < len(text):
        if shape[position].isspace():
            position += 1
        elif plain := PLAIN_WORD.match(shape, position):
            yield plain[1]
            position = plain.end()
        else:
            token, position = _longest_token(text, shape, position)
            if token not in _DROPPED:
                yield token


def _longest_token(text: str, shape: str, start: int) -> tuple[str, int]:
    """The token at `start` and its end. A character that no rule knows gives an empty token."""
    best, reach = None, start
    for rule in RULES:
        match = rule.pattern.match(shape, start)
        if match and match.end() > reach:
            best, reach = (rule, match.end(1)), match.end()
    if best is None:
        return "", start + 1
    rule, end = best
    return rule.spell(text[start:end]), end
