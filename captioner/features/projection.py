"""Finds the projection that makes an encoder's grids small enough to cache."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from captioner.arrays import Floats
from captioner.cache import cache_folder, cache_key, cached
from captioner.data.encoders import SHIPPED_ENCODERS
from captioner.data.model_file import SHIPPED, ModelFile, Projection
from captioner.data.pictures import PictureError, PictureSource
from captioner.errors import CaptionerError
from captioner.features.stream import Pixels, map_pictures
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
    for name, entry in SHIPPED_ENCODERS.items():
        if entry.spec() == encoder.spec:
            shipped = ModelFile.load(SHIPPED[name]).projection
            if shipped.grid_basis.shape[1] == channels:
                return shipped

    def build(path: Path) -> None:
        sample = pictures[:: max(1, len(pictures) // _PICTURES)][:_PICTURES]
        path.write_bytes(safetensors.numpy.save(_fit(encoder, channels, sample)._asdict()))

    key = cache_key(encoder.weights_key, channels, len(pictures) < _PICTURES and data_key)
    path = cache_folder("projections") / f"{key}.safetensors"
    return Projection(**cached(path, build, safetensors.numpy.load_file))


def _fit(encoder: EncoderRunner, channels: int, pictures: Sequence[PictureSource]) -> Projection:
    """Half-whitened PCA: weak directions are raised, but not as far as the strong ones."""
    module, one = encoder.module(), np.ones(1, np.float32)
    width, origin = module.raw_shape[-1], np.zeros(module.pooled_width, np.float32)
    unchanged = Projection(
        np.zeros(width, np.float32), np.eye(width, dtype=np.float32), origin, one
    )

    def work(pixels: Pixels) -> Iterable[tuple[Floats, Floats]]:
        return zip(*encoder.project(encoder.raw(pixels), unchanged), strict=True)

    seen = map_pictures(work, pictures, encoder.spec.size, encoder.device)
    counted = progress(seen, label="Fitting the projection", unit="pictures", total=len(pictures))
    readable = [features for features in counted if not isinstance(features, PictureError)]
    if not readable:
        raise CaptionerError("There is no readable picture to fit this encoder's projection to.")
    grids, pooled = map(np.stack, zip(*readable, strict=True))
    cells = grids.reshape(-1, width)
    variances, directions = np.linalg.eigh(np.cov(cells, rowvar=False, dtype=np.float32))
    variances = variances[::-1][:channels].clip(min=1e-4 * variances[-1] + 1e-12)
    basis = directions[:, ::-1][:, :channels] / variances**0.25 / np.sqrt(variances).mean() ** 0.5

    # Rounded now as the model file will round it, so that the cache's key survives saving.
    basis = basis.astype(np.float16).astype(np.float32, order="C")
    spread = np.maximum((pooled - pooled.mean(0)).std(), 1e-6)
    return Projection(cells.mean(0), basis, pooled.mean(0), one / spread)
