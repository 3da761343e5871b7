"""METEOR's own cutting of words, which it applies on top of the Penn Treebank tokens."""

import re
from collections.abc import Mapping, Sequence

_LETTER = "A-Za-zÀ-ÖØ-öø-ž\u0400-\u0527\ua640-\ua66e\ua67e-\ua697\u1d00-\u1d7f"
_HAS_LETTER = re.compile(f"[{_LETTER}]")
_DOTS = re.compile(r"\.{2,}")
# Each is one pass that consumes the neighbours it looks at, so `a-b-c-d` gives `a b-c d`.
# First comes a piece of text without which the pass changes nothing.
_PASSES = [
    (needed, re.compile(pattern), replacement)
    for needed, pattern, replacement in [
        ("", rf"([^0-9{_LETTER} .,'`‘’-])", r" \1 "),
        ("..", r"(\.{2,})", r" \1 "),
        (",", r"([^0-9]),([^0-9])", r"\1 , \2"),
        (",", r"([0-9]),([^0-9])", r"\1 , \2"),
        (",", r"([^0-9]),([0-9])", r"\1 , \2"),
        ("", r"[`‘’]", "'"),
        ("", r"[“”]|''", ' " '),
        ("–", "–", "-"),
        ("--", "--", "-"),
        ("-", rf"([0-9{_LETTER}.])-([0-9{_LETTER}])", r"\1 \2"),
        ("'", rf"([^{_LETTER}])'([^{_LETTER}])", r"\1 ' \2"),
        ("'", rf"([^0-9{_LETTER}])'([{_LETTER}])", r"\1 ' \2"),
        ("'", rf"([{_LETTER}])'([^{_LETTER}])", r"\1 ' \2"),
        ("'", rf"([{_LETTER}])'([{_LETTER}])", r"\1 '\2"),
        ("'s", r"([0-9])'s", r"\1 's"),
    ]
]


def normalise(tokens: Sequence[str], prefixes: Mapping[str, bool]) -> Sequence[str]:
    """`tokens` are in lower case. `prefixes` is `Lexicon.prefixes`."""
    letters = "".join(tokens)
    if letters.isascii() and letters.isalnum():
        return tokens
    text = f" {' '.join(tokens)} "
    for needed, pattern, replacement in _PASSES:
        if needed in text:
            text = pattern.sub(replacement, text)
    words = [word for word in text.split(" ") if word]
    for at, word in enumerate(words):
        if word.endswith(".") and len(word) > 1 and not _DOTS.fullmatch(word):
            following = words[at + 1][0] if at + 1 < len(words) else ""
            words[at] = _with_final_dot(word[:-1], following, prefixes)
    return " ".join(words).split()


def _with_final_dot(word: str, following: str, prefixes: Mapping[str, bool]) -> str:
    if "." in word and _HAS_LETTER.search(word):
        return word.replace(".", "")
    listed = word in prefixes and (not prefixes[word] or "0" <= following <= "9")
    return f"{word}." if listed or "a" <= following <= "z" else f"{word} ."
