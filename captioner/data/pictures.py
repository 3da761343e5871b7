"""The one picture loader: whatever the file holds, the result is what a viewer shows."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from captioner.data import picture_formats as formats
from captioner.data.colours import hdr_coding, to_srgb
from captioner.data.picture_formats import open_picture
from captioner.data.picture_ids import is_raw_name
from captioner.data.picture_sources import PictureSource as PictureSource
from captioner.data.picture_sources import array_image, describe, is_array, open_source
from captioner.errors import CaptionerError

MAX_PIXELS = 300_000_000
# Pillow's own guard stops below today's largest phone photos.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

_MAX_SIDE = 1_000_000
_MAX_BYTES = 1_250_000_000  # for one picture, which is then decoded alone
_SHARED_BYTES = 500_000_000  # for all that are being decoded at once
_MOST_MENDED_BYTES = 200_000_000
_LONGEST_KEPT = 16_384
_DRAFT_FROM = 4
_STRIP_PIXELS = 2_000_000
_TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class PictureError(CaptionerError):
    """A picture that cannot be read."""

    def __init__(self, source: object, cause: str) -> None:
        super().__init__(f"{describe(source)}: {cause}")
        self.source = source
        self.cause = cause


class _TooLargeError(Exception):
    pass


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
            return _from_image(source, at_least)
        if is_array(source):
            return _from_image(array_image(source), at_least)
        with open_source(source) as file:
            return _from_file(file, at_least, is_raw_name(describe(source)))
    except UnidentifiedImageError:
        cause = "not a picture in a known format"
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        cause = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
    except MemoryError:
        cause = "there is not enough memory to decode it"
    except Exception as error:  # decoders raise many kinds of error on damaged files
        cause = getattr(error, "strerror", None) or str(error)
    raise PictureError(source, cause)  # out here, it keeps no frame with pixels in it alive


class _Memory:
    """Makes threads take turns, first come first served, so that their pictures fit together."""

    def __init__(self) -> None:
        self._used = 0
        self._queue = threading.Lock()
        self._freed = threading.Condition()

    @contextmanager
    def reserved(self, size: tuple[int, int], needed: int) -> Iterator[None]:
        if size[0] * size[1] > MAX_PIXELS:
            raise Image.DecompressionBombError
        if max(size) > _MAX_SIDE:
            raise _TooLargeError(f"a side is over the limit of {_MAX_SIDE:,} pixels")
        if needed > _MAX_BYTES:
            limit = f"over the limit of {_MAX_BYTES / 1e9} GB"
            raise _TooLargeError(f"decoding it takes {needed / 1e9:.2f} GB of memory, {limit}")
        with self._queue, self._freed:
            self._freed.wait_for(lambda: not self._used or self._used + needed <= _SHARED_BYTES)
            self._used += needed
        try:
            yield
        finally:
            with self._freed:
                self._used -= needed
                self._freed.notify()


_memory = _Memory()


def _from_image(image: Image.Image, at_least: int) -> Picture:
    """The caller's image is left as it is."""
    if (content := _jpeg_behind(image)) is not None:
        return _from_file(io.BytesIO(content), at_least, False)
    with _memory.reserved(image.size, 0):
        return _as_shown(image, at_least)


def _jpeg_behind(image: Image.Image) -> bytes | None:
    """The file of a JPEG that is as it was opened. Only from that can it be decoded reduced."""
    if image.format not in ("JPEG", "MPO") or image.tell() or vars(image).get("decoderconfig"):
        return None
    with suppress(Exception):
        is_loaded = not getattr(image, "tile", None)
        with open_source(getattr(image, "filename" if is_loaded else "fp")) as file:
            content = file.read()
        stored = Image.open(io.BytesIO(content), formats=["JPEG"])
        is_same = formats.orientation_of(stored) == formats.orientation_of(image)
        if is_same and not (is_loaded and stored.tobytes() != image.tobytes()):
            return content
    return None


def _from_file(file: IO[bytes], at_least: int, has_raw_suffix: bool) -> Picture:
    head = file.read(4096)
    file.seek(0)
    if formats.is_raw(file, head, has_raw_suffix):
        return _from_raw(file, at_least)
    if size := formats.jpeg_xl_size(file, head):
        with _memory.reserved(size, 24 * size[0] * size[1]):
            return _as_shown(formats.decode_jpeg_xl(file), at_least)
    file.seek(0)
    try:
        return _decoded(open_picture(file), at_least, head)
    except (OSError, ValueError, SyntaxError, TypeError, LookupError):
        if not file.closed and file.seek(0, io.SEEK_END) <= _MOST_MENDED_BYTES:
            with suppress(Exception):
                if picture := _mended(file, at_least, head):
                    return picture
        raise


def _mended(file: IO[bytes], at_least: int, head: bytes) -> Picture | None:
    """A picture whose pixels are all there, in a file that is damaged around them."""

    def decoded(content: bytes) -> Picture:
        return _decoded(open_picture(io.BytesIO(content)), at_least, head)

    file.seek(0)
    if head.startswith(formats.PNG_START):
        return decoded(formats.bare_png(file.read()))
    if not head.startswith(formats.JPEG_START):
        return None
    content = file.read()
    if not formats.has_last_scan(content):
        return None
    try:
        open_picture(io.BytesIO(content))
    except Exception:
        content = formats.bare_jpeg(content)
    # Given an end marker, the decoder fills in what is missing with grey. Only if nothing is
    # missing does it matter nothing what comes before that marker.
    picture = decoded(content + formats.JPEG_END)
    padded = decoded(content + bytes(range(1, 255)) + formats.JPEG_END)
    corners = np.asarray(picture.image)[[0, 0, -1, -1], [0, -1, 0, -1]]
    is_grey = (corners == 128).all(axis=1).any()
    return picture if picture.image == padded.image and not is_grey else None


def _from_raw(file: IO[bytes], at_least: int) -> Picture:
    with _memory.reserved((1, 1), 2 * file.seek(0, io.SEEK_END)), formats.open_raw(file) as raw:
        preview = formats.raw_preview(raw, at_least)
        width, height = raw.sizes.raw_width, raw.sizes.raw_height
    if preview:
        return _decoded(preview, at_least)
    with _memory.reserved((width, height), 10 * width * height), formats.open_raw(file) as raw:
        is_large = min(width, height) >= 2 * at_least
        developed = raw.postprocess(half_size=is_large, use_camera_wb=True)
        return _as_shown(Image.fromarray(developed), at_least)


def _decoded(image: Image.Image, at_least: int, head: bytes = b"") -> Picture:
    size = image.size
    # A reduced decoding differs a little from the pixels that a caller could pass as an array, so
    # it is kept for the pictures on which it saves much.
    if min(size) >= _DRAFT_FROM * at_least:
        image.draft(None, (at_least, at_least))
    with _memory.reserved(size, formats.decoding_bytes(image, size)), _freeing(image):
        return _as_shown(image, at_least, size if image.size != size else None, head)


@contextmanager
def _freeing(image: Image.Image) -> Iterator[None]:
    """Frees the pixels before the next thread is let in. `close` would close the file too."""
    try:
        yield
    finally:
        Image.Image.close(image)


def _as_shown(
    image: Image.Image, at_least: int, undrafted: tuple[int, int] | None = None, head: bytes = b""
) -> Picture:
    image.load()
    width, height = undrafted or image.size
    orientation, hdr = formats.orientation_of(image), hdr_coding(image, head)
    profile = image.info.get("icc_profile")
    # By halves, as a JPEG decodes, so that a picture looks the same in whatever form it comes.
    halved = next(n for n in (8, 4, 2, 1) if n == 1 or min(image.size) >= n * at_least)
    halved = 1 if undrafted else halved
    # A very long strip is squeezed, or resampling it would take more memory than it has.
    across, down = (max(halved, side // max(_LONGEST_KEPT, at_least)) for side in image.size)
    image = _reduced(image, across, down)
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
        width, height = (height, width) if orientation in (5, 6, 7, 8) else (width, height)
    # Twice the size asked for leaves the final, finer resampling something to work on.
    image = image.reduce(max(1, min(image.size) // (2 * at_least)))
    return Picture(to_srgb(image, profile, hdr), (width, height))


def _reduced(image: Image.Image, across: int, down: int) -> Image.Image:
    """In one of the modes L, RGB, RGBA and CMYK. Converted by strips, to need no second copy."""
    if image.mode in ("L", "RGB", "CMYK") and not image.has_transparency_data:
        return image if across == down == 1 else image.reduce((across, down))
    rows = down * max(1, _STRIP_PIXELS // (image.width * down))
    tops = range(0, image.height, rows)

    def strips() -> Iterator[Image.Image]:
        return (image.crop((0, top, image.width, min(top + rows, image.height))) for top in tops)

    def levels(strip: Image.Image) -> NDArray[np.float32]:
        values = np.array(strip, dtype=np.float32)
        return np.nan_to_num(values, copy=False, posinf=0) if strip.mode == "F" else values

    if image.mode.startswith("I;16"):
        mode, white = "L", 65535.0
    elif image.mode in ("I", "F"):
        usual = 1.0 if image.mode == "F" else 65535.0
        mode, white = "L", max(usual, *(float(levels(strip).max()) for strip in strips()))
    else:
        mode, white = "RGBA" if image.has_transparency_data else "RGB", 0.0
    result = Image.new(mode, (-(-image.width // across), -(-image.height // down)))
    for top, strip in zip(tops, strips(), strict=True):
        if white:
            strip = Image.fromarray((levels(strip) * (255 / white)).clip(0, 255).astype(np.uint8))
        result.paste(strip.convert(mode).reduce((across, down)), (0, top // down))
    return result
