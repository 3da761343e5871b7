"""From words to regions of a picture: the boxes of a phrase, or of each snippet of a sentence."""

import math

from captioner.data.pictures import PictureSource
from captioner.errors import UsageError
from captioner.matching.boxes import Region, rank_boxes
from captioner.matching.engine import Engine, check_count
from captioner.matching.snippets import DEFAULT_BONUS, cut_sentence, region_scores
from captioner.matching.texts import WORD, phrase_prompt
from captioner.runtime.matcher import MOST_WORDS


class Locator(Engine):
    """A model of regions and phrases."""

    job = "locate"

    def locate(self, picture: PictureSource | str, phrase: str, top: int = 1) -> list[Region]:
        """Best first, and none that mostly repeats a better one. The score is a cosine."""
        check_count(top)
        wanted = self._read_query(phrase_prompt(phrase))
        boxes, vectors, size, _ = self._look(picture)
        scores = wanted @ vectors.T
        [order], [is_new] = rank_boxes(scores, boxes)
        return [Region.scaled(phrase, boxes[x], size, scores[0, x]) for x in order[is_new][:top]]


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
