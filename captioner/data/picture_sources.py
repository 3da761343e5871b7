"""What may stand for a picture: a path, bytes, a file object, an image, an array or a tensor."""

import io
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias, Union, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from captioner.data.archives import Member
from captioner.files import AnyPath

if TYPE_CHECKING:
    import torch

PictureSource: TypeAlias = Union[
    AnyPath,
    Member,
    bytes,
    bytearray,
    memoryview,
    IO[bytes],
    Image.Image,
    NDArray[Any],
    "torch.Tensor",
]

_LONGEST_NAME = 1000  # beyond it, text is a picture's content and not its path


def picture_list(pictures: PictureSource | Iterable[PictureSource]) -> list[PictureSource]:
    """One picture or many, as a list. An array with four axes is many."""
    is_one = (
        isinstance(pictures, str | bytes | bytearray | memoryview)
        or not isinstance(pictures, Iterable)
        or hasattr(pictures, "read")
        or getattr(pictures, "ndim", 0) in (2, 3)
    )
    return list(cast(Iterable[PictureSource], [pictures] if is_one else pictures))


def describe(source: object) -> str:
    """What messages call a picture: its path, or else its kind, but never its content."""
    if isinstance(source, str | os.PathLike | Member):
        name = str(source)
        return name if len(name) <= _LONGEST_NAME else f"{name[:60]}..."
    if isinstance(source, bytes | bytearray | memoryview):
        return f"<{len(source):,} bytes>"
    path = getattr(source, "filename", None) or getattr(source, "name", None)
    if isinstance(path, str):
        return path
    shape = getattr(source, "shape", None)
    return f"<{type(source).__name__}{f' of shape {tuple(shape)}' if shape else ''}>"


def is_array(source: object) -> bool:
    return hasattr(source, "__array__") and hasattr(source, "shape")


def open_source(source: Any) -> IO[bytes]:
    """A picture that is still encoded, as a file of our own. The caller's stays open."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if stat.S_IFMT(path.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise ValueError("not a regular file")  # a pipe would wait for ever
        return path.open("rb")
    if isinstance(source, Member):
        return source.open("rb")
    if isinstance(source, io.TextIOBase):
        raise ValueError('the file is open as text. Open it with "rb"')
    if hasattr(source, "read"):
        if getattr(source, "seekable", bool)():
            source.seek(0)
        source = source.read()
    if not isinstance(source, bytes | bytearray | memoryview):
        raise ValueError("not a path, bytes, a file object, a Pillow image, an array or a tensor")
    return io.BytesIO(source)


def array_image(source: Any) -> Image.Image:
    """[height, width], or with 1 to 4 channels last (numpy's way) or first (torch's)."""
    is_tensor = hasattr(source, "detach")
    if is_tensor:
        source = source.detach().cpu()
        source = source.float() if source.is_floating_point() else source  # numpy has no bfloat16
    array = np.asarray(source)
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    if array.ndim == 3 and len(array) <= 4 and (is_tensor or array.shape[2] > 4):
        array = array.transpose(1, 2, 0)
    if array.shape[2:] not in ((), (1,), (2,), (3,), (4,)) or array.ndim < 2 or not array.size:
        raise ValueError("a picture has a height, a width and at most 4 channels")
    if array.dtype != np.uint8:
        low, high = float(array.min()), float(array.max())
        is_share = array.dtype.kind == "b" or (array.dtype.kind == "f" and high < 2)
        white = 65535 if array.dtype == np.uint16 else 1 if is_share else 255
        # Resampling overshoots a little. Pixels normalised for a network lie far outside.
        if not (-0.25 * white <= low and high <= 1.25 * white):
            raise ValueError(f"its values run from {low:g} to {high:g}, not from 0 to 1 or to 255")
        array = (array * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
