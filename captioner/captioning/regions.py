"""Captions for the parts of a picture, by the decoder that an alignment model holds."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from captioner.arrays import Floats
from captioner.captioning.confidence import confidence
from captioner.captioning.options import CaptionOptions
from captioner.captioning.writer import Writer
from captioner.data.model_file import ModelFile
from captioner.data.picture_sources import picture_list
from captioner.data.pictures import PictureError, PictureSource
from captioner.errors import UsageError
from captioner.features.stream import map_batches
from captioner.matching.boxes import Region, overlaps
from captioner.matching.engine import Engine, Seen
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.encoder import Features

_PLAIN = CaptionOptions(plain=True)
_SAME_THING = 0.1  # the overlap from which two boxes with one caption show one thing


class RegionCaptioner(Engine):
    """Captions regions with an alignment model."""

    job = "align"

    def caption(
        self, picture: PictureSource, count: int, options: CaptionOptions = _PLAIN
    ) -> list[Region]:
        """The `count` likeliest regions, or fewer where the others only repeat them."""
        [result] = self.caption_all([picture], count, options)
        if isinstance(result, PictureError):
            raise result
        return result

    def caption_all(
        self,
        pictures: PictureSource | Iterable[PictureSource],
        count: int,
        options: CaptionOptions = _PLAIN,
    ) -> Iterator[list[Region] | PictureError]:
        """One result for each picture, in order. A bad file stops nothing."""
        most = self.model.header.settings["regions"] - 1
        if not 1 <= count <= most:
            raise UsageError(f"The number of regions must be from 1 to {most}, not {count}.")
        pictures = picture_list(pictures)
        device = self._runtime.choose_device(len(pictures))

        def work(picture: PictureSource) -> list[Region] | PictureError:
            try:
                return self._distinct(self._look(picture, device), options)[:count]
            except PictureError as error:
                return error

        return map_batches(lambda batch: list(map(work, batch)), pictures, device)

    def _distinct(self, seen: Seen, options: CaptionOptions) -> list[Region]:
        boxes, vectors, size = seen
        boxes, captions = boxes[1:], self.describe(vectors[1:], options)  # 0 is the whole picture
        is_near = overlaps(boxes, boxes) > _SAME_THING
        kept: list[int] = []
        for place, (text, _) in enumerate(captions):
            if not any(is_near[place, other] and captions[other][0] == text for other in kept):
                kept.append(place)
        return [Region.scaled(captions[x][0], boxes[x], size, captions[x][1]) for x in kept]

    def describe(
        self, regions: Floats, options: CaptionOptions = _PLAIN
    ) -> Sequence[tuple[str, float]]:
        """A caption, and its words' mean probability, for each region [R, J] of the joint space."""
        model, decoder = self._decoder
        writer, steps = Writer(model, options), decoder.begin(Features(regions[:, None], regions))
        written = writer.write(steps, [region.tobytes() for region in regions])
        return [(writer.text(best), confidence(best, 1.0)) for best, *_ in written]

    @cached_property
    def _decoder(self) -> tuple[ModelFile, DecoderRunner]:
        header = self.model.header
        model = ModelFile(replace(header, arch="mrnn", settings=header.settings["decoder"]), {})
        model = model.with_part("network", self.model.part("network.decoder"))
        return model, DecoderRunner.of_file(model, "cpu")
