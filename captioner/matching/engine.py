"""What search, locate and align share: a model's way from pixels and texts to its joint space."""

import logging
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image

from captioner.arrays import Floats, to_numpy
from captioner.data.model_file import ModelSource
from captioner.data.pictures import PictureSource, load_picture
from captioner.errors import UsageError
from captioner.features.text import TextCache, TextEncoder
from captioner.files import AnyPath
from captioner.matching.loading import Job, check_job, open_model
from captioner.matching.texts import WORD, Parts, embed_texts
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.matcher import MatcherRunner
from captioner.runtime.options import Device, Precision, RuntimeOptions

log = logging.getLogger(__name__)

_TEXTS_THAT_REPAY_TORCH = 1000
_LONGEST_QUERY = 10_000


class SeenRegions(NamedTuple):
    boxes: Floats  # [R, 4], as shares of the picture's sides
    vectors: Floats  # [R, J]
    size: tuple[int, int]  # the picture's width and height, as a viewer shows it
    raw: Floats  # the encoder's raw grid [rows, columns, raw channels]


class Engine:
    """Graphs are loaded when first needed. Only the encoder ever runs on a GPU."""

    job: ClassVar[Job]

    def __init__(
        self,
        model: ModelSource = "default",
        *,
        device: Device = "auto",
        precision: Precision = "auto",
        encoder_folder: AnyPath | None = None,
    ) -> None:
        self.model = open_model(model, self.job, encoder_folder)
        check_job(self.model, self.job)
        self._runtime = RuntimeOptions(device, precision, encoder_folder)
        self._runner = MatcherRunner.of_file(self.model)
        self._text = TextEncoder(self.model.header.encoder.text_entry, encoder_folder)
        self._encoders: dict[str, EncoderRunner] = {}

    def _encoder(self, device: str) -> EncoderRunner:
        if device not in self._encoders:
            runner = EncoderRunner.of_file(self.model, device, self._runtime)
            self._encoders.setdefault(device, runner)  # another thread may have been first
        return self._encoders[device]

    def _look(self, source: PictureSource | str, device: str | None = None) -> SeenRegions:
        side = self.model.header.encoder.size
        picture = load_picture(source, side)
        pixels = np.asarray(picture.image.resize((side, side), Image.Resampling.BICUBIC))
        encoder = self._encoder(device or self._runtime.choose_device(1))
        raw = encoder.raw([pixels])
        [boxes], [vectors] = self._runner.see(encoder.project(raw, self.model.projection))
        return SeenRegions(boxes, vectors, picture.full_size, to_numpy(raw)[0])

    def _read(self, texts: Sequence[str]) -> Parts:
        if len(texts) < _TEXTS_THAT_REPAY_TORCH:
            return embed_texts(self._runner, self._text.encode, texts)
        tower, runtime = self.model.header.encoder.text_entry, self._runtime
        cache = TextCache(tower, runtime.choose_device(), runtime.encoder_folder)
        return embed_texts(self._runner, cache.encode, texts)

    def _read_query(self, text: str) -> Floats:
        """[T, J]."""
        if len(text) > _LONGEST_QUERY:
            raise UsageError(f"The text is over the limit of {_LONGEST_QUERY:,} characters.")
        if not (WORD.search(text) if self._runner.by_word else text.strip()):
            raise UsageError("The text has no words.")
        most = self._text.files.most_pieces
        if not self._runner.by_word and len(self._text.pieces(text)) == most:
            log.warning(
                "Only the text's first %d word pieces are read.", most - len(self._text.pieces(""))
            )
        return self._read([text]).vectors


def check_count(count: int) -> None:
    if count < 1:
        raise UsageError(f"The number of results must be at least 1, not {count}.")
