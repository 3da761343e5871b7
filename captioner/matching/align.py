"""Cuts a sentence into snippets, each with its region of a picture."""

import math

from captioner.data.pictures import PictureSource
from captioner.errors import UsageError
from captioner.matching.boxes import Region
from captioner.matching.engine import Engine
from captioner.matching.snippets import DEFAULT_BONUS, cut_sentence, region_scores
from captioner.matching.texts import WORD
from captioner.runtime.matcher import MOST_WORDS


class Aligner(Engine):
    """An alignment model."""

    job = "align"

    def align(
        self, picture: PictureSource | str, sentence: str, bonus: float = DEFAULT_BONUS
    ) -> list[Region]:
        """In order. At `bonus` 0 each word is aligned alone; a large one keeps them together."""
        if not 0 <= bonus < math.inf:
            raise UsageError(f"The bonus must be 0 or more, not {bonus}.")
        if len(WORD.findall(sentence)) > MOST_WORDS:
            raise UsageError(f"The sentence is over the limit of {MOST_WORDS} words.")
        words = self._read_query(sentence)
        boxes, vectors, size, _ = self._look(picture)
        scores = region_scores(words, vectors)
        return [
            Region.scaled(sentence[start:stop], boxes[region], size, score)
            for start, stop, region, score in cut_sentence(sentence, scores, bonus)
        ]
