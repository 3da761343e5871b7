"""Which words a caption may go on with."""

from collections.abc import Iterable, Sequence

import numpy as np

from captioner.arrays import Floats, Ints
from captioner.data.english import plural
from captioner.data.model_file import Habits
from captioner.data.vocabulary import END, UNKNOWN, Vocabulary

# Finite, so that a sentence with no good word left still goes on, and a caption always results.
FAULT = 1e4
FORBIDDEN = 1e8


class Rules:
    def __init__(
        self,
        vocabulary: Vocabulary,
        habits: Habits,
        *,
        banned: Sequence[str] = (),
        allow_repeats: bool = False,
        synonyms: Iterable[Sequence[str]] = (),
    ) -> None:
        """`banned` holds words or phrases. One that the model cannot say needs no ban."""
        self._size, self._allow_repeats = len(vocabulary), allow_repeats

        def phrases(texts: Sequence[str]) -> list[list[int]]:
            return [[vocabulary.numbers.get(word, UNKNOWN) for word in x.split(" ")] for x in texts]

        def flags(phrases: list[list[int]]) -> np.typing.NDArray[np.bool_]:
            return np.isin(np.arange(self._size), [p[0] for p in phrases if len(p) == 1])

        things = np.arange(self._size)
        for names in synonyms:
            numbers = [vocabulary.numbers[name] for name in names if name in vocabulary.numbers]
            things[numbers] = numbers[:1]
        self._things = things[vocabulary.singulars]  # one number for "bike", "bikes" and "bicycle"
        spellings = [x for text in banned for x in (text, plural(text))]
        bans = [[UNKNOWN], *map(vocabulary.encode, spellings)]
        self._banned_words = flags(bans)
        self._banned_phrases = [p for p in bans if len(p) > 1 and UNKNOWN not in p]
        self._dangling = flags(phrases(habits.dangling))
        repeatable = phrases(habits.repeatable)
        self._once_only = ~flags(repeatable)
        self._repeatable_pairs = [p[0] * self._size + p[1] for p in repeatable if len(p) == 2]
        # How many more words than it wants a search should look at, as some will be ruled out.
        self.spare_words = 8 + len(bans)

    def penalties(self, history: Ints, words: Ints, room: int) -> Floats:
        """The cost [P, K, N] of each of `words` [P, K, N] after its sentence [P, K, T].

        `room` is the number of words that the length limit leaves, this one included.
        """
        length = history.shape[-1]
        ends = words == END
        forbidden = self._banned_words[words] | (ends & (length == 0)) | (~ends & (room == 0))
        for *lead, last in self._banned_phrases:
            if len(lead) <= length:
                forbidden |= (history[..., -len(lead) :] == lead).all(-1)[..., None] & (
                    words == last
                )

        faulty = self._dangling[words] & (room == 1)
        if length:
            previous = history[..., -1:]
            faulty |= ends & self._dangling[previous]
            if not self._allow_repeats:
                same = words[..., None] == history[:, :, None]  # [P, K, N, T]
                alike = self._things[words][..., None] == self._things[history][:, :, None]
                faulty |= alike.any(-1) & self._once_only[words]
                pair_again = (same[..., 1:] & (history[..., :-1] == previous)[:, :, None]).any(-1)
                pair_again |= (words == previous) & ~ends
                if self._repeatable_pairs:
                    pair_again &= ~np.isin(previous * self._size + words, self._repeatable_pairs)
                faulty |= pair_again
        return np.asarray(FORBIDDEN * forbidden + FAULT * faulty, np.float32)
