"""From pictures to captions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from captioner.captioning.confidence import confidence, familiarities
from captioner.captioning.ensemble import together, translation
from captioner.captioning.options import CaptionOptions
from captioner.captioning.writer import Writer
from captioner.data.model_file import ModelFile, ModelSource
from captioner.data.picture_sources import picture_list
from captioner.data.pictures import PictureError, PictureSource
from captioner.errors import UsageError
from captioner.features.stream import map_pictures
from captioner.files import AnyPath
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.options import Device, Precision, RuntimeOptions

_DEFAULTS = CaptionOptions()


@dataclass(frozen=True)
class Caption:
    text: str
    confidence: float  # from 0 to 1
    alternatives: tuple["Caption", ...] = ()  # the rest of the n best
    kind: str | None = None  # of picture, such as "photo"; None from a model without concepts
    keywords: tuple[str, ...] = ()  # best first


class Captioner:
    """A model, or an ensemble of several. Its graphs are loaded when they are first needed."""

    def __init__(
        self,
        *models: ModelSource,
        device: Device = "auto",
        precision: Precision = "auto",
        encoder_folder: AnyPath | None = None,
    ) -> None:
        self.models = [ModelFile.load(model) for model in models or ["default"]]
        if len({model.header.encoder.size for model in self.models}) > 1:
            raise UsageError("The models of an ensemble must take pictures of one size.")
        self._runtime = RuntimeOptions(device, precision, encoder_folder)
        self._engines: dict[str, _Engine] = {}

    def caption(self, picture: PictureSource, options: CaptionOptions = _DEFAULTS) -> Caption:
        """Caption one picture. Raises PictureError if it cannot be read."""
        [result] = self.caption_all([picture], options)
        if isinstance(result, PictureError):
            raise result
        return result

    def caption_all(
        self, pictures: PictureSource | Iterable[PictureSource], options: CaptionOptions = _DEFAULTS
    ) -> Iterator[Caption | PictureError]:
        """One result for each picture, in order, as they are made. A bad file stops nothing."""
        sources = picture_list(pictures)
        if not sources:
            return iter(())
        device = self._runtime.choose_device(len(sources))
        if device not in self._engines:
            self._engines[device] = _Engine(self.models, device, self._runtime)
        engine, writer = self._engines[device], Writer(self.models[0], options)
        size = self.models[0].header.encoder.size
        return map_pictures(lambda pixels: engine.caption(pixels, writer), sources, size, device)


class _Engine:
    """The models' graphs on one device. Models with the same encoder share its pass."""

    def __init__(self, models: Sequence[ModelFile], device: str, runtime: RuntimeOptions) -> None:
        self._encoders: dict[str, EncoderRunner] = {}
        self._members = []
        for model in models:
            encoder = EncoderRunner.of_file(model, device, runtime)
            self._encoders.setdefault(encoder.key, encoder)
            self._members.append((model, encoder.key))
        self._decoders = [DecoderRunner.of_file(model, device) for model in models]
        self._translations = [translation(models[0].vocabulary, m.vocabulary) for m in models]
        self._prototypes = models[0].part("familiar").get("prototypes")

    def caption(self, pixels: list[NDArray[np.uint8]], writer: Writer) -> Iterator[Caption]:
        raw = {key: encoder.raw(pixels) for key, encoder in self._encoders.items()}
        features = [self._encoders[key].project(raw[key], m.projection) for m, key in self._members]
        members = [d.begin(f) for d, f in zip(self._decoders, features, strict=True)]
        steps = together(members, self._translations)
        written = writer.write(steps, [picture.data for picture in pixels])
        known = familiarities(pixels, features[0].pooled, self._prototypes)
        for sentences, familiarity in zip(written, known, strict=True):
            best, *rest = (Caption(writer.text(s), confidence(s, familiarity)) for s in sentences)
            yield Caption(best.text, best.confidence, tuple(rest))
