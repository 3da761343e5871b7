"""Makes an encoder's 8-bit calibration: python -m captioner.runtime.calibration FILE PHOTO...

FILE's name, as the catalogue has it, says which encoder. Any other name is for the default one.
"""

import lzma
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from captioner.data.encoders import CATALOGUE, SHIPPED_ENCODERS
from captioner.data.model_file import ModelFile
from captioner.data.pictures import load_pixels
from captioner.runtime.int8 import token_merging, transformer
from captioner.runtime.int8.calibrate import Calibrator
from captioner.runtime.torch_encoder import export_trunk, load_encoder


@torch.no_grad()
def calibrate(photos: Sequence[Path], target: Path) -> None:
    torch.manual_seed(0)
    by_name = {entry.calibration: entry for entry in CATALOGUE.values()}
    spec = by_name.get(target.name.partition(".")[0], SHIPPED_ENCODERS["default"]).spec()
    encoder = load_encoder(spec, None, {})
    pixels = torch.tensor(np.stack([load_pixels(photo, spec.size) for photo in photos]))
    if encoder.is_transformer:
        calibration = transformer.calibrate(encoder.trunk, pixels)
        calibration |= token_merging.calibrate(encoder, pixels)
    else:
        projection = [torch.tensor(part) for part in ModelFile.load().projection]

        def features(raw: Tensor) -> Tensor:
            """[photos, any]: the grid and the pooled vector, which count alike."""
            grid, pooled = encoder.head(raw.permute(0, 2, 3, 1), *projection)
            return torch.cat([x.flatten(1) / x[0].numel() ** 0.5 for x in (grid, pooled)], 1)

        graph = export_trunk(encoder, spec.size).graph
        calibration = Calibrator(graph, encoder.trunk.scale(pixels), features).run()
    target.write_bytes(lzma.compress(safetensors.numpy.save(calibration)))


if __name__ == "__main__":
    calibrate([Path(photo) for photo in sys.argv[2:]], Path(sys.argv[1]))
