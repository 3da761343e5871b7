"""Where and how precisely a model runs."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from captioner.errors import CaptionerError

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "int8", "float32"]

# Importing torch and waking a GPU take seconds, in which the CPU does about this many pictures.
_PICTURES_THAT_REPAY_A_GPU = 500


@dataclass(frozen=True)
class RuntimeOptions:
    device: Device = "auto"
    precision: Precision = "auto"
    encoder_folder: Path | None = None


def cpu_cores() -> int:
    """The cores that this process may use; OMP_NUM_THREADS lowers the number."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdigit() and int(limit) else cores


def choose_device(device: Device, pictures: int | None = None) -> str:
    """The torch device for a job, found without importing torch if the job is small."""
    is_small = pictures is not None and pictures < _PICTURES_THAT_REPAY_A_GPU
    if device == "cpu" or (device == "auto" and (is_small or not _may_have_gpu())):
        return "cpu"
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if device == "auto":
        return next((name for name, found in present.items() if found), "cpu")
    if not present[device]:
        raise CaptionerError(f"--device {device}: this build of torch finds no such device.")
    return device


def _may_have_gpu() -> bool:
    """Whether a driver is installed: NVIDIA's, AMD's or WSL's. Torch has the last word."""
    if sys.platform == "linux":
        return any(Path("/dev", node).exists() for node in ("nvidiactl", "kfd", "dxg"))
    if sys.platform == "win32":
        return Path(os.environ.get("SYSTEMROOT", ""), "System32", "nvcuda.dll").exists()
    return os.uname().machine == "arm64"
