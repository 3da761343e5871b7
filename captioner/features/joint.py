"""Pictures and captions in one encoder's joint space, for Fit. Both go through the caches."""

import logging
from collections.abc import Iterator, Sequence

from captioner.arrays import Floats, chunks
from captioner.data.encoders import CLIP, SHIPPED_ENCODERS, SIGLIP
from captioner.data.model_file import SHIPPED, ModelFile
from captioner.errors import UsageError
from captioner.features.cache import FeatureCache
from captioner.features.text import TextCache
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.options import RuntimeOptions
from captioner.scoring.fit import Background, Fit
from captioner.scoring.wording import counted

log = logging.getLogger(__name__)

FIT_ENCODERS = {"siglip": SIGLIP, "clip": CLIP}
_PROMPT = "A photo depicts "  # CLIPScore's (Hessel et al., 2021)
_BLOCK = 500


class JointSpace(FeatureCache):
    """The encoder as published, whatever a model has made of it. `size` is the job's pictures."""

    def __init__(self, encoder: str, runtime: RuntimeOptions, size: int) -> None:
        if encoder not in FIT_ENCODERS:
            raise UsageError(f"Fit has no encoder {encoder!r}: {', '.join(FIT_ENCODERS)}.")
        entry, device = FIT_ENCODERS[encoder], runtime.choose_device(size)
        # The shipped captioner's projection, so that `train` and `evaluate` share these features.
        [name] = (name for name, its_encoder in SHIPPED_ENCODERS.items() if its_encoder is entry)
        projection = ModelFile.load(SHIPPED[name]).projection
        super().__init__(EncoderRunner(entry.spec(), {}, device, runtime), projection)
        self._texts = TextCache(entry, device, runtime.encoder_folder)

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
        yield from map(self._texts.read, chunks(texts, _BLOCK))

    def fit(self, pictures: Sequence[Floats]) -> Fit:
        name, precision = self.encoder.spec.name, self.encoder.precision
        return Fit(name, precision, pictures, self.captions, Background.load())
