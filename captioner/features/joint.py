"""Pictures and captions in one encoder's joint space, for Fit. Both go through the caches."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from captioner.arrays import Floats
from captioner.data.encoders import CLIP, SHIPPED_ENCODERS, SIGLIP, CatalogueEntry
from captioner.data.listing import PictureFile
from captioner.data.model_file import SHIPPED, ModelFile, Projection
from captioner.data.pictures import PictureError
from captioner.errors import UsageError
from captioner.features.cache import FeatureCache, content_keys
from captioner.features.text import TextCache
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.options import RuntimeOptions
from captioner.scoring.fit import Background, Fit
from captioner.scoring.wording import counted

log = logging.getLogger(__name__)

FIT_ENCODERS = {"siglip": SIGLIP, "clip": CLIP}
_PROMPT = "A photo depicts "  # CLIPScore's (Hessel et al., 2021)
_BLOCK = 500


class JointSpace:
    """The encoder as published, whatever a model has made of it. `size` is the job's pictures."""

    def __init__(self, encoder: str, runtime: RuntimeOptions, size: int) -> None:
        if encoder not in FIT_ENCODERS:
            raise UsageError(f"Fit has no encoder {encoder!r}: {', '.join(FIT_ENCODERS)}.")
        self.entry, device = FIT_ENCODERS[encoder], runtime.choose_device(size)
        self._runner = EncoderRunner(self.entry.spec(), {}, device, runtime)
        self._projection = _projection(self.entry)
        self._features = FeatureCache(self._runner, self._projection)
        self._texts = TextCache(self.entry, device, runtime.encoder_folder)

    def pictures(self, files: Sequence[PictureFile]) -> list[Floats | PictureError]:
        """Each one's unit vector [G], or why it cannot be read."""
        pairs = list(zip(content_keys(files), files, strict=True))
        failed = self._features.fill([(k, file) for k, file in pairs if isinstance(k, bytes)])

        def vector(key: bytes | PictureError, file: PictureFile) -> Floats | PictureError:
            if isinstance(key, PictureError):
                return key
            if key in failed:
                return PictureError(file, failed[key].cause)
            _, [pooled] = self._features.read([key])
            return np.asarray(pooled / self._projection.gain + self._projection.pooled_mean)

        return [vector(*pair) for pair in pairs]

    def readable(self, files: Sequence[PictureFile]) -> list[Floats]:
        """The same, where a picture that cannot be read is an error."""
        vectors = []
        for vector in self.pictures(files):
            if isinstance(vector, PictureError):
                raise vector
            vectors.append(vector)
        return vectors

    def prepare(self, captions: Sequence[str]) -> list[str]:
        """Encode those that are new. Returns what the tower read for each."""
        texts = [_PROMPT + " ".join(caption.split()) for caption in captions]
        self._texts.fill(texts)
        return texts

    def captions(self, captions: Sequence[str]) -> Iterator[Floats]:
        """Unit vectors [captions, G], in blocks."""
        texts, most = self.prepare(captions), self._texts.files.most_pieces
        if cut := sum(len(self._texts.pieces(text)) == most for text in texts):
            log.warning(
                "Fit reads only the first %d word pieces of %s.",
                *(most - len(self._texts.pieces(_PROMPT)), counted(cut, "long caption")),
            )
        for start in range(0, len(texts), _BLOCK):
            yield self._texts.read(texts[start : start + _BLOCK])

    def fit(self, pictures: Sequence[Floats]) -> Fit:
        name, precision = self.entry.name, self._runner.precision
        return Fit(name, precision, pictures, self.captions, Background.load())


def _projection(entry: CatalogueEntry) -> Projection:
    """The shipped captioner's, so that `train` and `evaluate` share these features."""
    [name] = (name for name, its_encoder in SHIPPED_ENCODERS.items() if its_encoder is entry)
    return ModelFile.load(SHIPPED[name]).projection
