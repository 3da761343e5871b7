"""Captions for the parts of a picture, by the decoder that an alignment model holds."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from captioner.arrays import Floats
from captioner.captioning.concept_describer import ConceptDescriber
from captioner.captioning.confidence import confidence
from captioner.captioning.options import CaptionOptions
from captioner.captioning.writer import Writer
from captioner.data.english import ADJECTIVES
from captioner.data.model_file import ModelFile
from captioner.data.picture_sources import picture_list
from captioner.data.pictures import PictureError, PictureSource
from captioner.errors import UsageError
from captioner.features.stream import map_batches
from captioner.matching.boxes import Region, overlaps
from captioner.matching.engine import Engine, SeenRegions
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
                return self._distinct(self._look(picture, device), device, options)[:count]
            except PictureError as error:
                return error

        return map_batches(lambda batch: list(map(work, batch)), pictures, device)

    def _distinct(self, seen: SeenRegions, device: str, options: CaptionOptions) -> list[Region]:
        boxes, size = seen.boxes[1:], seen.size  # 0 is the whole picture
        captions = self.describe(
            seen.vectors[1:], dataclasses.replace(options, plain=True, prefix="", suffix="")
        )
        if self._concepts and not options.beginning:
            captions = self._with_subjects(captions, boxes, seen.raw, device, options)
        captions = [(options.styled(text), odds) for text, odds in captions]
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
        return [(options.styled(writer.words(best)), confidence(best, 1.0)) for best, *_ in written]

    def _with_subjects(
        self,
        captions: Sequence[tuple[str, float]],
        boxes: Floats,
        raw: Floats,
        device: str,
        options: CaptionOptions,
    ) -> list[tuple[str, float]]:
        """A phrase that misses what is recognized in its box's cells gives way to that concept."""
        assert self._concepts
        side = len(raw)
        shares = (np.arange(side) + 0.5) / side
        corners, sizes = boxes[:, :2, None], (boxes[:, 2:] - boxes[:, :2])[..., None]  # [R, 2, 1]
        places = ((corners + sizes * shares) * side).astype(int).clip(0, side - 1)
        # Each box's cells, stretched to a whole grid, of which only the pooled vector is wanted.
        grids = raw[places[:, 1, :, None], places[:, 0, None]]
        whole = self._concepts.projection
        narrow = whole._replace(grid_basis=whole.grid_basis[:, :1].copy())
        pooled = self._encoder(device).project(grids, narrow).pooled
        return ConceptDescriber(self._concepts, options).corrected(captions, pooled)

    @cached_property
    def _concepts(self) -> ModelFile | None:
        """The shipped captioner that shares the model's encoder."""
        shipped = ModelFile.load()
        is_shared = shipped.header.encoder == self.model.header.encoder
        return shipped if is_shared and shipped.header.concepts else None

    @cached_property
    def _decoder(self) -> tuple[ModelFile, DecoderRunner]:
        header = self.model.header
        # Its training snippets were cut anywhere, so it would stop at "a black".
        dangling = (*header.habits.dangling, *ADJECTIVES)
        habits, settings = replace(header.habits, dangling=dangling), header.settings["decoder"]
        model = ModelFile(replace(header, arch="mrnn", settings=settings, habits=habits), {})
        model = model.with_part("network", self.model.part("network.decoder"))
        return model, DecoderRunner.of_file(model, "cpu")
