"""Finds the boxes that fit a phrase."""

from captioner.data.pictures import PictureSource
from captioner.matching.boxes import Region, rank_boxes
from captioner.matching.engine import Engine, check_count
from captioner.matching.texts import phrase_prompt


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
