"""The one picture loader: whatever the file holds, the result is what a viewer shows."""

import io
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from captioner.data.picture_sources import PictureSource as PictureSource
from captioner.data.picture_sources import array_image, describe, is_array, open_source
from captioner.data.picture_sources import picture_list as picture_list
from captioner.errors import CaptionerError

MAX_PIXELS = 300_000_000
# Pillow's own guard stops below today's largest phone photos.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

# Named, so that a file is never handed to an outside program, as Pillow does with EPS.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000", "ICO", "TGA")
_HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_LARGE_PIXELS = 30_000_000
_one_large_picture = threading.Lock()


class PictureError(CaptionerError):
    """A picture that cannot be read."""

    def __init__(self, source: object, cause: str) -> None:
        super().__init__(f"{describe(source)}: {cause}")
        self.source = source
        self.cause = cause


@dataclass(frozen=True)
class Picture:
    image: Image.Image  # upright RGB, perhaps reduced
    full_size: tuple[int, int]  # width and height of the upright original


def load_pixels(source: PictureSource, size: int) -> NDArray[np.uint8]:
    """The whole picture squashed to a square, as encoders take it: [size, size, 3]."""
    image = load_picture(source, at_least=size).image
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))


def load_picture(source: PictureSource, at_least: int) -> Picture:
    """Decode a picture, reduced where that is cheaper, with no side cut below `at_least`."""
    try:
        if isinstance(source, Image.Image):
            return _as_shown(source.copy(), at_least)
        if is_array(source):
            return _as_shown(array_image(source), at_least)
        with open_source(source) as file:
            return _as_shown(open_picture(file), at_least)
    except UnidentifiedImageError as error:
        raise PictureError(source, "not a picture in a known format") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise PictureError(source, f"over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Exception as error:  # decoders raise many kinds of error on damaged files
        raise PictureError(source, getattr(error, "strerror", None) or str(error)) from error


def open_picture(file: IO[bytes]) -> Image.Image:
    """Read the header only."""
    start = file.read(12)
    if not start:
        raise ValueError("the file is empty")
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if start[4:] not in _HEIF_BRANDS:
            raise
    try:
        import pillow_heif
    except ImportError as error:
        raise ValueError("HEIC needs the `heic` extra: pip install pillow-heif") from error
    pillow_heif.register_heif_opener()
    return Image.open(file, formats=["HEIF"])


def _as_shown(image: Image.Image, at_least: int) -> Picture:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    image.draft(None, (at_least, at_least))
    # A progressive JPEG holds all its coefficients in memory, even when it decodes reduced.
    held = width * height if image.info.get("progressive") else image.width * image.height
    with _one_large_picture if held > _LARGE_PIXELS else nullcontext():
        stored_size = image.size
        ImageOps.exif_transpose(image, in_place=True)
        if image.size != stored_size:
            width, height = height, width
        profile = image.info.get("icc_profile")
        image = _to_eight_bits(image)
        # Twice the size asked for leaves the final, finer resampling something to work on.
        factors = [max(1, side // (2 * at_least)) for side in image.size]
        image = image.reduce(min(factors))
    alpha = image.getchannel("A") if image.mode == "RGBA" else None
    to_srgb = _srgb_transform(profile, image.mode) if profile else None
    image = (to_srgb.apply(image) if to_srgb else image).convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return Picture(image, (width, height))


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """The picture in one of the modes L, RGB, RGBA and CMYK."""
    if image.mode == "F" or image.mode.startswith("I"):
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32), copy=True, posinf=0)
        white = max(1.0 if image.mode == "F" else 65535.0, float(levels.max()))
        levels *= 255 / white
        return Image.fromarray(levels.clip(0, 255, out=levels).astype(np.uint8))
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


@lru_cache(maxsize=32)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where a viewer would change nothing: for sRGB itself, and for a broken profile."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" in ImageCms.getProfileDescription(source):
            return None
        target = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(source, target, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError):
        return None
