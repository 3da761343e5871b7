"""The data of a run: several sets merged, and split for training, validation and the test."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from captioner.data.annotations.entities import Phrase
from captioner.data.datasets import Item
from captioner.data.listing import PictureFile
from captioner.data.pictures import PictureError
from captioner.errors import CaptionerError
from captioner.evaluation.items import usable_items, with_pictures, without_unreadable

_VALIDATION_SHARE, _MOST_CUT = 0.1, 1000
_SMALL_CAPTIONS = 5000
_CROWD = 5


@dataclass(frozen=True)
class Corpus:
    train: list[Item]
    val: list[Item]
    test: list[Item]

    @property
    def captions(self) -> list[str]:
        """Those that set the vocabulary and the style."""
        return [text for item in self.train if not item.is_extra for text in item.captions]

    @property
    def pictures(self) -> list[Item]:
        return with_pictures(self.train + self.val + self.test)

    @property
    def is_small(self) -> bool:
        return len(self.captions) < _SMALL_CAPTIONS

    @property
    def is_crowd_written(self) -> bool:
        """As COCO and Flickr are: in English, by five people a picture, so in no one's style."""
        items = [x for x in with_pictures(self.train) or self.train if not x.is_extra]
        counts, captions = [len(item.captions) for item in items], self.captions
        is_by_many = 4 * sum(x for x in counts if x >= _CROWD) >= sum(counts)
        return is_by_many and sum(map(str.isascii, captions)) >= 0.95 * len(captions)

    def summary(self) -> dict[str, str]:
        """Enough to tell this data from any other, in words that a message can use."""
        described = {}
        for split, items in vars(self).items():
            digest = hashlib.sha256()
            for item in items:
                digest.update(ascii((item.key, item.captions, item.is_extra)).encode())
                digest.update("".join(map(ascii, item.phrases)).encode())
            pictures, captions = len(with_pictures(items)), sum(len(x.captions) for x in items)
            described[split] = f"{pictures} pictures, {captions} captions, {digest.hexdigest()[:8]}"
        return described

    def with_phrases(self, phrases: Mapping[PictureFile | None, tuple[Phrase, ...]]) -> "Corpus":
        splits = vars(self).values()
        return Corpus(
            *([replace(x, phrases=phrases.get(x.picture, ())) for x in s] for s in splits)
        )

    def without(self, unreadable: Mapping[bytes, PictureError]) -> "Corpus":
        splits = [without_unreadable(items, unreadable) for items in vars(self).values()]
        if 2 * len(unreadable) > len(self.pictures):
            raise CaptionerError("Most of the pictures cannot be read.")
        return Corpus(*splits).checked()

    def checked(self) -> "Corpus":
        if not (self.captions and self.val):
            raise CaptionerError(
                "Training needs a readable picture with a caption to learn from, and another to "
                f"validate on; there are {len(self.train)} and {len(self.val)}."
            )
        return self


def build_corpus(
    sets: Sequence[Sequence[Item]], extra_sets: Sequence[Sequence[Item]], seed: int
) -> Corpus:
    """Extra sets give their training pictures only. Text validates only if nothing else can."""
    parts = [_split(examples) for examples in sets]
    has_pictures = any(with_pictures(part.train) for part in parts)
    for place, part in enumerate(parts):
        if has_pictures and not part.pictures:
            parts[place] = Corpus(part.train, [], [])
        elif not part.val:
            parts[place] = _cut_validation(part, seed)
    for examples in extra_sets:
        parts.append(Corpus([replace(x, is_extra=True) for x in _split(examples).train], [], []))

    train = []
    for part in parts:
        # Public sets overlap: one set's training picture may be another's test picture.
        held_out = {x.key for other in parts if other is not part for x in other.val + other.test}
        train += [item for item in part.train if item.key not in held_out]
    val = [item for part in parts for item in part.val]
    return Corpus(train, val, [item for part in parts for item in part.test]).checked()


def _split(examples: Sequence[Item]) -> Corpus:
    corpus = Corpus([], [], [])
    for item in usable_items(examples):
        if (split := item.split or "train") not in vars(corpus):
            raise CaptionerError(f"{item.name}: the split {split!r} is not train, val or test.")
        vars(corpus)[split].append(item)
    return corpus


def _cut_validation(part: Corpus, seed: int) -> Corpus:
    """By content, so that copies of one picture fall on the same side."""
    keys = sorted(
        {x.key for x in part.train}, key=lambda k: hashlib.sha256(b"%d%b" % (seed, k)).digest()
    )
    cut = set(keys[: min(_MOST_CUT, max(1, round(_VALIDATION_SHARE * len(keys))))])
    train = [item for item in part.train if item.key not in cut]
    return Corpus(train, [item for item in part.train if item.key in cut], part.test)
