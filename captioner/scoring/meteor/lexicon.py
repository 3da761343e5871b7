"""METEOR's word lists, read from the installed pycocoevalcap package."""

from bisect import bisect_left
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from captioner.errors import CaptionerError

# WordNet's regular endings, in the order in which they are tried.
_ENDINGS = (
    ("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh"),
    ("men", "man"), ("ies", "y"), ("es", "e"), ("es", ""), ("ed", "e"), ("ed", ""),
    ("ing", "e"), ("ing", ""), ("er", ""), ("est", ""), ("er", "e"), ("est", "e"),
)  # fmt: skip
_ANY_ENDING = tuple(dict(_ENDINGS))


def data_file(name: str) -> Path:
    spec = find_spec("pycocoevalcap")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (path := Path(folder, "meteor", name)).is_file():
            return path
    raise CaptionerError(
        "METEOR reads its word lists from pycocoevalcap. Run `pip install pycocoevalcap==1.2`, "
        "or leave METEOR out with --metrics bleu,rouge,cider."
    )


class Lexicon:
    def __init__(self) -> None:
        with ZipFile(data_file("meteor-1.5.jar")) as jar:

            def lines(name: str) -> list[str]:
                return jar.read(name).decode().rstrip("\n").split("\n")

            self.function_words = frozenset(lines("function/english.words"))
            prefixes = [line.split() for line in lines("nonbreaking/english.prefixes")]
            synsets = np.frombuffer(jar.read("synonym/english.synsets"), np.uint8).copy()
            exceptions = lines("synonym/english.exceptions")
        # Whether each abbreviation keeps its dot only before a number.
        self.prefixes = {
            words[0]: len(words) > 1 for words in prefixes if words and words[0][0] != "#"
        }
        # A word's line is followed by its synsets'. Joined, they are sorted and need no dict.
        synsets[np.flatnonzero(synsets == ord("\n"))[::2]] = ord("\t")
        self._entries = synsets.tobytes().decode().rstrip("\n").split("\n")
        self._irregular: dict[str, list[str]] = {}
        for base, forms in zip(exceptions[::2], exceptions[1::2], strict=True):
            for form in forms.split():
                self._irregular.setdefault(form, []).append(base)

    def synsets(self, word: str) -> list[str]:
        """The synset numbers of a word and of its base forms."""
        if bases := self._irregular.get(word):
            return [synset for form in (word, *bases) for synset in self._listed(form)]
        return self._listed(word) + self._of_regular_base(word)

    def _listed(self, word: str) -> list[str]:
        place = bisect_left(self._entries, word, hi=len(self._entries) - 1)
        listed, _, synsets = self._entries[place].partition("\t")
        return synsets.split() if listed == word else []

    def _of_regular_base(self, word: str) -> list[str]:
        if len(word) > 2 and word.endswith(_ANY_ENDING) and not word.endswith("ss"):
            for old, new in _ENDINGS:
                if word.endswith(old) and (synsets := self._listed(word[: -len(old)] + new)):
                    return synsets
        return []


@cache
def lexicon() -> Lexicon:
    return Lexicon()
