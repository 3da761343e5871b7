"""Where and how precisely a model runs."""

import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from captioner.errors import CaptionerError, UsageError
from captioner.files import AnyPath

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "int8", "float32"]

# Importing torch and waking a GPU take seconds, in which the CPU does about this many pictures.
_PICTURES_THAT_REPAY_A_GPU = 500


@dataclass(frozen=True)
class RuntimeOptions:
    device: Device = "auto"
    precision: Precision = "auto"
    encoder_folder: AnyPath | None = None

    def __post_init__(self) -> None:
        for name, known in (("device", get_args(Device)), ("precision", get_args(Precision))):
            if (value := getattr(self, name)) not in known:
                raise UsageError(f"The {name} must be one of {', '.join(known)}, not {value!r}.")

    def choose_device(self, pictures: int | None = None) -> str:
        """The torch device for a job, found without importing torch if the job is small."""
        if self.device != "auto":
            if self.device != "cpu" and (fault := _fault(self.device)):
                raise CaptionerError(f"--device {self.device}: {fault}")
            return self.device
        is_small = pictures is not None and pictures < _PICTURES_THAT_REPAY_A_GPU
        if is_small or self.precision == "int8" or not _may_have_gpu():
            return "cpu"
        return next((device for device in ("cuda", "mps") if not _fault(device)), "cpu")


def cpu_cores() -> int:
    """The cores that this process may use; OMP_NUM_THREADS lowers the number."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdigit() and int(limit) else cores


@cache
def _fault(device: str) -> str | None:
    """Torch calls a GPU available even if it has no kernels for it, so this tries one."""
    import torch

    if not getattr(torch, device).is_available():
        return "this build of torch finds no such device."
    try:
        ones = torch.ones(1, 1, 2, 2, device=device)
        torch.conv2d(ones + ones, ones).item()
    except RuntimeError as error:
        return f"torch cannot run on it: {str(error).splitlines()[0]}"
    return None


def _may_have_gpu() -> bool:
    """Whether a driver is installed: NVIDIA's, AMD's or WSL's. Torch has the last word."""
    if sys.platform == "linux":
        return any(Path("/dev", node).exists() for node in ("nvidiactl", "kfd", "dxg"))
    if sys.platform == "win32":
        return Path(os.environ.get("SYSTEMROOT", ""), "System32", "nvcuda.dll").exists()
    return os.uname().machine == "arm64"
