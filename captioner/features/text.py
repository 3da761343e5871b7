"""CLIP's vectors for sentences, computed once."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from captioner.data.encoder_files import CLIP, CLIP_TEXT_FILES, encoder_file
from captioner.features.store import Store
from captioner.files import cache_folder
from captioner.progress import progress
from captioner.runtime.graphs import cache_key

_BATCH = 128
_MOST_PIECES = 77


class TextCache:
    def __init__(self, device: str, encoder_folder: Path | None) -> None:
        self._device, self._folder = device, encoder_folder
        self._store = Store(cache_folder("features") / f"text-{cache_key(CLIP_TEXT_FILES)}.sqlite")

    def fill(self, sentences: Sequence[str]) -> None:
        missing = [text for text in dict.fromkeys(sentences) if _key(text) not in self._store]
        if not missing:
            return
        import torch
        from safetensors.torch import load_file
        from tokenizers import Tokenizer

        from captioner.models.text_tower import TextTower
        from captioner.runtime.torch_graphs import mixed_precision

        weights, pieces = (
            encoder_file(CLIP.name, name, checksum, self._folder)
            for name, checksum in CLIP_TEXT_FILES.items()
        )
        tower = TextTower(load_file(weights)).to(self._device)
        tokenizer = Tokenizer.from_file(str(pieces))
        tokenizer.enable_truncation(_MOST_PIECES)
        missing.sort(key=lambda text: len(tokenizer.encode(text)))  # so that little is padding
        tokenizer.enable_padding(pad_id=0)
        with torch.no_grad(), mixed_precision(self._device):
            starts = range(0, len(missing), _BATCH)
            for start in progress(starts, label="Encoding text", unit="batches"):
                texts = missing[start : start + _BATCH]
                numbers = torch.tensor([text.ids for text in tokenizer.encode_batch(texts)])
                vectors = tower(numbers.to(self._device)).half().cpu().numpy()
                self._store.put(
                    zip(map(_key, texts), map(np.ndarray.tobytes, vectors), strict=True)
                )

    def read(self, sentences: Sequence[str]) -> NDArray[np.float32]:
        """Unit vectors [sentences, 1024]."""
        return self._store.vectors([_key(text) for text in sentences]).astype(np.float32)


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:16]
