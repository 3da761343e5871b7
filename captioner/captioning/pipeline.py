"""From pictures to captions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from captioner.captioning.concept_describer import describer_for
from captioner.captioning.confidence import details
from captioner.captioning.describer import Batch, Describer
from captioner.captioning.describer import Caption as Caption
from captioner.captioning.ensemble import Ensemble
from captioner.captioning.options import CaptionOptions
from captioner.data.model_file import ModelFile, ModelSource
from captioner.data.picture_sources import picture_list
from captioner.data.pictures import PictureError, PictureSource
from captioner.errors import UsageError
from captioner.features.stream import Pixels, map_pictures
from captioner.files import AnyPath
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.options import Device, Precision, RuntimeOptions

_DEFAULTS = CaptionOptions()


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
        engine, describer = self._engines[device], describer_for(self.models[0], options)
        size = self.models[0].header.encoder.size
        return map_pictures(lambda pixels: engine.caption(pixels, describer), sources, size, device)


class _Engine:
    """The models' graphs on one device. Models with the same encoder share its pass."""

    def __init__(self, models: Sequence[ModelFile], device: str, runtime: RuntimeOptions) -> None:
        self._encoders: dict[str, EncoderRunner] = {}
        self._members = []
        for model in models:
            encoder = EncoderRunner.of_file(model, device, runtime)
            self._encoders.setdefault(encoder.key, encoder)
            self._members.append((model, encoder.key))
        self._ensemble = Ensemble(models, [DecoderRunner.of_file(x, device) for x in models])

    def caption(self, pixels: Pixels, describer: Describer) -> list[Caption]:
        raw = {key: encoder.raw(pixels) for key, encoder in self._encoders.items()}
        features = [self._encoders[key].project(raw[key], m.projection) for m, key in self._members]
        begin, identities = partial(self._ensemble.begin, features), [x.data for x in pixels]
        described = describer.describe(
            Batch(begin, features[0].pooled, identities, details(pixels))
        )
        return [x.caption for x in described]
