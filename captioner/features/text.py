"""CLIP's vectors for sentences: a few at once without torch, or many, computed once."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from captioner.arrays import Floats, Ints
from captioner.cache import build_once, cache_folder, cache_key
from captioner.data.encoders import CLIP, CLIP_TEXT_FILES, encoder_file
from captioner.features.store import VectorStore
from captioner.progress import progress
from captioner.runtime.graphs import CompiledGraph

if TYPE_CHECKING:
    import onnx
    from tokenizers import Tokenizer

    from captioner.models.text_tower import TextTower

TEXT_WIDTH = 1024
MOST_PIECES = 77
_BATCH = 128
_WEIGHTS, _PIECES = CLIP_TEXT_FILES
_KEY = cache_key(CLIP_TEXT_FILES)


class _Tower:
    def __init__(self, encoder_folder: Path | None) -> None:
        self._folder = encoder_folder

    def _file(self, name: str) -> Path:
        return encoder_file(CLIP.name, name, CLIP_TEXT_FILES[name], self._folder)

    def _module(self) -> "TextTower":
        from safetensors.torch import load_file

        from captioner.models.text_tower import TextTower

        return TextTower(load_file(self._file(_WEIGHTS)))

    @cached_property
    def _tokenizer(self) -> "Tokenizer":
        from tokenizers import Tokenizer

        # A copy beside the graphs spares a warm start the import of the hub's client.
        copy = cache_folder("graphs") / f"word-pieces-{_KEY}.json"
        build_once(copy, lambda path: shutil.copyfile(self._file(_PIECES), path))
        tokenizer = Tokenizer.from_file(str(copy))
        tokenizer.enable_truncation(MOST_PIECES)
        return tokenizer

    def _batches(self, sentences: Sequence[str]) -> Iterator[tuple[list[str], Ints]]:
        """Sentences of like length, so that little is padding, and their word pieces."""
        pieces = {text: self.pieces(text) for text in sentences}
        ordered = sorted(pieces, key=lambda text: len(pieces[text]))
        starts = range(0, len(ordered), _BATCH)
        for start in (
            progress(starts, label="Encoding text", unit="batches") if starts[1:] else starts
        ):
            texts = ordered[start : start + _BATCH]
            numbers = np.zeros((len(texts), len(pieces[texts[-1]])), np.int64)
            for row, text in zip(numbers, texts, strict=True):
                row[: len(pieces[text])] = pieces[text]
            yield texts, numbers

    def pieces(self, text: str) -> list[int]:
        """The word pieces between their two markers, cut at `MOST_PIECES`."""
        numbers: list[int] = self._tokenizer.encode(text.encode(errors="replace").decode()).ids
        return numbers


class TextEncoder(_Tower):
    """For queries. It runs compiled, on the CPU, and keeps no record of them."""

    def encode(self, sentences: Sequence[str]) -> Floats:
        """Unit vectors [sentences, 1024]."""
        vectors: dict[str, Floats] = {}
        for texts, numbers in self._batches(sentences):
            vectors.update(zip(texts, self._graph(numbers)[0], strict=True))
        return np.stack([vectors[text] for text in sentences])

    @cached_property
    def _graph(self) -> CompiledGraph:
        def export_tower() -> "onnx.ModelProto":
            import torch

            from captioner.runtime.torch_graphs import export

            tower = self._module()
            tower.token_embedding.half()  # a fifth less to load for every query
            return export(tower, [torch.ones(2, 5, dtype=torch.int64)], [[0, 1]])

        return CompiledGraph("text tower", _KEY, export_tower)


class TextCache(_Tower):
    def __init__(self, device: str, encoder_folder: Path | None) -> None:
        super().__init__(encoder_folder)
        self._device = device
        self._store = VectorStore(cache_folder("features") / f"text-{_KEY}.sqlite")

    def fill(self, sentences: Sequence[str]) -> None:
        missing = [text for text in dict.fromkeys(sentences) if _key(text) not in self._store]
        if not missing:
            return
        import torch

        from captioner.runtime.torch_graphs import mixed_precision

        tower = self._module().to(self._device)
        with torch.no_grad(), mixed_precision(self._device):
            for texts, numbers in self._batches(missing):
                vectors = tower(torch.from_numpy(numbers).to(self._device)).half().cpu().numpy()
                self._store.put(
                    zip(map(_key, texts), map(np.ndarray.tobytes, vectors), strict=True)
                )

    def read(self, sentences: Sequence[str]) -> Floats:
        """Unit vectors [sentences, 1024]."""
        return self._store.vectors([_key(text) for text in sentences]).astype(np.float32)

    def encode(self, sentences: Sequence[str]) -> Floats:
        self.fill(sentences)
        return self.read(sentences)


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:16]
