"""Finds the projection that makes an encoder's grids small enough to cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from captioner.arrays import Floats, to_numpy
from captioner.cache import build_once, cache_folder, cache_key
from captioner.data.model_file import DEFAULT_MODEL, ModelFile, Projection
from captioner.data.pictures import PictureError, PictureSource
from captioner.errors import CaptionerError
from captioner.features.stream import map_batches, map_readable
from captioner.progress import progress
from captioner.runtime.encoder import EncoderRunner

_PICTURES = 600


def find_projection(
    encoder: EncoderRunner, channels: int, pictures: Sequence[PictureSource], data_key: str
) -> Projection:
    """The shipped model's projection where it fits, so that runs share their cached features.

    Any other is fitted to the pictures, once. `data_key` keeps one that was fitted to a trial's few
    pictures away from larger runs.
    """
    if DEFAULT_MODEL.exists():
        shipped = ModelFile.load()
        fits = shipped.projection.grid_basis.shape[1] == channels
        if fits and shipped.header.encoder == encoder.spec:
            return shipped.projection

    def build(path: Path) -> None:
        sample = pictures[:: max(1, len(pictures) // _PICTURES)][:_PICTURES]
        path.write_bytes(safetensors.numpy.save(_fit(encoder, channels, sample)._asdict()))

    key = cache_key(encoder.weights_key, channels, len(pictures) < _PICTURES and data_key)
    path = build_once(cache_folder("projections") / f"{key}.safetensors", build)
    return Projection(**safetensors.numpy.load_file(path))


def _fit(encoder: EncoderRunner, channels: int, pictures: Sequence[PictureSource]) -> Projection:
    """Half-whitened PCA: weak directions are raised, but not as far as the strong ones."""
    encoder.load()

    def work(batch: Sequence[PictureSource]) -> list[Floats | PictureError]:
        return map_readable(lambda pixels: to_numpy(encoder.raw(pixels)), batch, encoder.spec.size)

    grids = map_batches(work, pictures, encoder.device)
    counted = progress(grids, label="Fitting the projection", unit="pictures", total=len(pictures))
    readable = [grid for grid in counted if not isinstance(grid, PictureError)]
    if not readable:
        raise CaptionerError("There is no readable picture to fit this encoder's projection to.")
    raw = np.stack(readable)  # [pictures, rows, columns, raw channels]
    cells = raw.reshape(-1, raw.shape[-1])
    variances, directions = np.linalg.eigh(np.cov(cells, rowvar=False, dtype=np.float32))
    variances = variances[::-1][:channels].clip(min=1e-4 * variances[-1] + 1e-12)
    basis = directions[:, ::-1][:, :channels] / variances**0.25 / np.sqrt(variances).mean() ** 0.5

    # Rounded now as the model file will round it, so that the cache's key survives saving.
    basis = basis.astype(np.float16).astype(np.float32, order="C")
    one = np.ones(1, np.float32)
    origin = np.zeros(encoder.module().pooled_width, np.float32)
    grid_only = Projection(cells.mean(0), basis, origin, one)
    pooled = encoder.project(raw, grid_only).pooled
    spread = np.maximum((pooled - pooled.mean(0)).std(), 1e-6)
    return grid_only._replace(pooled_mean=pooled.mean(0), gain=one / spread)
