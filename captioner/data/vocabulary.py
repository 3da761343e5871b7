"""Words to numbers, and numbers back to readable text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from captioner.arrays import Ints
from captioner.data.english import DANGLING_WORDS, fix_articles, plural
from captioner.data.tokenizer import cased_tokens, tokenize
from captioner.data.written_tokens import CAPITAL_NEXT, joined, written_tokens

END = 0  # also what a sentence starts from, and what pads it
UNKNOWN = 1
_MARKERS = ("<end of sentence>", "<unknown word>")  # no token holds a space

_BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}
_BRACKET = re.compile("|".join(_BRACKETS), re.IGNORECASE)
_SPACE_TO_CLOSE = re.compile(r" (?=(?:n't|'s|'m|'d|'re|'ve|'ll)\b|[)\]}%])|(?<=[(\[{$#]) ")


class Vocabulary:
    """Each word is matched in lower case, and printed as the training captions spelt it.

    With `one_article`, "a" and "an" are one word, spelt on the way out to suit the next.
    Text is cut as scoring cuts it unless `as_written`, which keeps its punctuation.
    """

    def __init__(
        self, spellings: Sequence[str] = (), *, one_article: bool = False, as_written: bool = False
    ) -> None:
        self.spellings = tuple(spellings)
        self.one_article, self.as_written = one_article, as_written
        self._printed = (*_MARKERS, *spellings)
        self.words = [spelling.lower() for spelling in self._printed]
        self.numbers = {word: number for number, word in enumerate(self.words)}
        if one_article and "a" in self.numbers:
            self.numbers["an"] = self.numbers["a"]

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def singulars(self) -> Ints:
        """Each word's number or, for an English plural, that of its singular."""
        singulars = np.arange(len(self))
        for word, number in self.numbers.items() if self.one_article else ():
            if len(word) > 2 and word not in DANGLING_WORDS:
                singulars[self.numbers.get(plural(word), number)] = singulars[number]
        return singulars

    def grown(self, captions: Iterable[str], min_count: int, *, one_article: bool) -> "Vocabulary":
        """This vocabulary, followed by the new words that occur `min_count` times or more."""
        counts: Counter[str] = Counter()
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for caption in captions:
            for place, token in enumerate(tokens := self.cased_tokens(caption)):
                if one_article and token.lower() in ("a", "an"):
                    token = "a"
                counts[token.lower()] += 1
                # A capital that opens a sentence says nothing about the word, unlike "NASA".
                opens = place == 0 or tokens[place - 1].endswith(CAPITAL_NEXT)
                seen[token.lower()][token] += not (opens and token == token.capitalize())
        often = [word for word, count in counts.most_common() if count >= min_count]
        spellings = dict(zip(self.words[len(_MARKERS) :], self.spellings, strict=True))
        for word in [*(word for word in spellings if word in counts), *often]:
            spelling, count = seen[word].most_common(1)[0]
            if count or word not in spellings:
                spellings[word] = spelling
        return Vocabulary(
            list(spellings.values()), one_article=one_article, as_written=self.as_written
        )

    def cased_tokens(self, text: str) -> list[str]:
        return written_tokens(text) if self.as_written else cased_tokens(text)

    def tokens(self, text: str) -> list[str]:
        """In lower case."""
        return [x.lower() for x in written_tokens(text)] if self.as_written else tokenize(text)

    def encode(self, text: str) -> list[int]:
        return [self.numbers.get(token, UNKNOWN) for token in self.tokens(text)]

    def decode(self, numbers: Iterable[int | str], after: str = "") -> str:
        """The words as running text that goes on from `after`, with no capital or stop added."""
        words = [after, *(x if isinstance(x, str) else self._printed[x] for x in numbers)]
        text = fix_articles(joined(words)) if self.one_article else joined(words)
        text = _BRACKET.sub(lambda match: _BRACKETS[match[0].lower()], text)
        text = text if self.as_written else _SPACE_TO_CLOSE.sub("", text)
        return text.replace("\N{NO-BREAK SPACE}", " ")
