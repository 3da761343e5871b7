"""An encoder's vectors for sentences: a few at once without torch, or many, computed once."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from captioner.arrays import Floats, Ints, chunks
from captioner.cache import cache_folder, cache_key, cached, source_key
from captioner.data.encoders import CatalogueEntry
from captioner.features.store import VectorStore
from captioner.files import AnyPath
from captioner.progress import progress
from captioner.runtime.graphs import CompiledGraph

if TYPE_CHECKING:
    import onnx
    from tokenizers import Tokenizer

    from captioner.models.clip import ClipText
    from captioner.models.siglip import SiglipText

_BATCH = 128
# For a tower that reads every text at full length. On a CPU, more only take more memory.
_PADDED_BATCH = 16


class _Tower:
    _device = "cpu"

    def __init__(self, entry: CatalogueEntry, encoder_folder: AnyPath | None) -> None:
        assert entry.text
        self._entry, self._folder, self.files = entry, encoder_folder, entry.text

    def _module(self) -> "ClipText | SiglipText":
        from captioner.runtime.torch_encoder import load_text_tower

        return load_text_tower(self._entry, self._folder)

    @cached_property
    def _tokenizer(self) -> "Tokenizer":
        from tokenizers import Tokenizer

        # A copy beside the graphs spares a warm start the import of the hub's client.
        tokenizer = cached(
            cache_folder("graphs") / f"word-pieces-{cache_key(self.files)}.json",
            lambda copy: shutil.copyfile(
                self._entry.fetch(self.files.tokenizer, self._folder), copy
            ),
            lambda copy: Tokenizer.from_file(str(copy)),
        )
        tokenizer.enable_truncation(self.files.most_pieces)
        return tokenizer

    def _batches(self, sentences: Sequence[str]) -> Iterator[tuple[Sequence[str], Ints]]:
        """Sentences of like length, so that little is padding, and their word pieces."""
        pieces = {text: self.pieces(text) for text in sentences}
        padding = self.files.padding
        size = _PADDED_BATCH if padding is not None and self._device == "cpu" else _BATCH
        batches = chunks(sorted(pieces, key=lambda text: len(pieces[text])), size)
        bar = progress(batches, label="Encoding text", unit="batches") if batches[1:] else batches
        for texts in bar:
            length = len(pieces[texts[-1]]) if padding is None else self.files.most_pieces
            numbers = np.full((len(texts), length), padding or 0, np.int64)
            for row, text in zip(numbers, texts, strict=True):
                row[: len(pieces[text])] = pieces[text]
            yield texts, numbers

    def pieces(self, text: str) -> list[int]:
        """The word pieces with their markers, cut at the most that the tower reads."""
        numbers: list[int] = self._tokenizer.encode(text.encode(errors="replace").decode()).ids
        return numbers


class TextEncoder(_Tower):
    """For queries. It runs compiled, on the CPU, and keeps no record of them."""

    def encode(self, sentences: Sequence[str]) -> Floats:
        """Unit vectors [sentences, G]."""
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
            tower.token_embedding.half()  # less to load for every query
            example = torch.ones(2, self.files.most_pieces - (self.files.padding is None)).long()
            return export(tower, [example], [[0, 1] if self.files.padding is None else [0]])

        return CompiledGraph("text tower", cache_key(self.files), export_tower)


class TextCache(_Tower):
    def __init__(self, entry: CatalogueEntry, device: str, encoder_folder: AnyPath | None) -> None:
        super().__init__(entry, encoder_folder)
        key = cache_key(self.files, source_key(f"models/{self._entry.family}"))
        self._device = device
        self._store = VectorStore(cache_folder("features") / f"text-{key}.sqlite")

    def fill(self, sentences: Sequence[str]) -> None:
        missing = [text for text in dict.fromkeys(sentences) if not self._store.get(_key(text))]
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
        """Unit vectors [sentences, G]."""
        return self._store.vectors([_key(text) for text in sentences]).astype(np.float32)

    def encode(self, sentences: Sequence[str]) -> Floats:
        self.fill(sentences)
        return self.read(sentences)


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:16]
