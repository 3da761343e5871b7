"""The Penn Treebank tokens that caption metrics are defined on, and that models are trained on.

At each position the longest of the rules in `token_rules` wins. Few rules look past a space, so
most captions are cut word by word from a cache.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from captioner.data.token_rules import CROSSES_SPACE, RULES, shape_of

# Brackets are missing on purpose: pycocoevalcap lists them in a case that never matches.
_DROPPED = frozenset(["", "''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])
_PLAIN_WORD = re.compile(r"(?!(?i:cannot|gonna|wanna|gotta|lemme|gimme)\s)[A-Za-z]+(?=\s)")


def tokenize(text: str) -> list[str]:
    """A caption's tokens in lower case, without sentence punctuation and quotes.

    A token never holds a space: in `1 1/2` and the like, U+00A0 stands for it.
    """
    joined = " ".join(cased_tokens(text))
    return joined.lower().split(" ") if joined else []


def cased_tokens(text: str) -> list[str]:
    """The tokens of `tokenize`, with the capitals that they were written with."""
    if not text.isprintable():
        text = re.sub(r"[\n\r\v\f\u2028\u2029]", " ", text)
    if CROSSES_SPACE.search(text):
        return list(_scan(text))
    tokens: list[str] = []
    for word in text.split(" "):
        tokens += _word_tokens(word)
    return tokens


@lru_cache(maxsize=1 << 16)
def _word_tokens(word: str) -> tuple[str, ...]:
    return tuple(_scan(word))


def _scan(text: str) -> Iterator[str]:
    text += "\n"
    shape = shape_of(text)
    position = 0
    while position < len(text):
        if shape[position].isspace():
            position += 1
        elif plain := _PLAIN_WORD.match(shape, position):
            yield plain[0]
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
