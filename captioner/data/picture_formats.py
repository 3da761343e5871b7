"""What is particular to each picture format: how it is known, opened and mended."""

import io
import re
import struct
import zlib
from contextlib import suppress
from typing import IO, Any

from PIL import Image, UnidentifiedImageError

from captioner.data.extras import HEIC, JPEG_XL, RAW

ORIENTATION = 0x0112
JPEG_START, JPEG_END, PNG_START = b"\xff\xd8\xff", b"\xff\xd9", b"\x89PNG\r\n\x1a\n"

# Named, so that a file is never handed to an outside program, as Pillow does with EPS.
_FORMATS = (
    *("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000", "ICO", "DIB", "TGA"),
)
_HEIF = re.compile(rb".{4}ftyp(hei[cxms]|hev[cx]|mif1|msf1)", re.S)
_JPEG_XL = (b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n")
_TIFF = (b"II*\0", b"MM\0*")
# Canon's three, Fujifilm's, Olympus's, Panasonic's and Minolta's. The others are TIFF files.
_RAW = re.compile(
    rb"II\*\0.{4}CR|.{4}ftypcrx |II.{4}HEAPCCDR|FUJIFILMCCD|IIR[OS]|MMOR|IIU\0|\0MRM", re.S
)
_MAKE, _SUB_IFDS, _DNG_VERSION = 271, 330, 50706
_LIBRAW_ORIENTATIONS = {3: 3, 5: 8, 6: 6}
# What a decoder holds for each pixel beside Pillow's own copy.
_DECODER_BYTES = {"WEBP": 12, "AVIF": 9, "HEIF": 6, "JPEG2000": 16}


def open_picture(file: IO[bytes]) -> Image.Image:
    """Read the header only. Not for RAW and JPEG XL, whose libraries decode as they open."""
    start = file.read(12)
    if not start:
        raise ValueError("the file is empty")
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if not _HEIF.match(start):
            raise
    HEIC.load().register_heif_opener()
    return Image.open(file, formats=["HEIF"])


def decoding_bytes(image: Image.Image, full_size: tuple[int, int]) -> int:
    """About the most memory that decoding takes. `full_size` is the size before any draft."""
    pixels = image.width * image.height
    own = 1 if image.mode in ("1", "L", "P") else 2 if image.mode.startswith("I;16") else 4
    extra = _DECODER_BYTES.get(image.format or "", 0) * pixels
    if image.info.get("progressive") and (layers := getattr(image, "layer", None)):
        # All the coefficients are held, even when it decodes reduced.
        samples = [across * down for _, across, down, _ in layers]
        extra = 2 * full_size[0] * full_size[1] * sum(samples) // max(samples)
    elif tags := getattr(image, "tag_v2", None):
        # A TIFF may be one strip, and is turned upright as it loads.
        rows = min(tags.get(278) or image.height, image.height)
        is_packed = image.info.get("compression") != "raw"
        extra = is_packed * 2 * own * rows * image.width
        extra += own * pixels * (tags.get(ORIENTATION, 1) != 1)
    return own * pixels + extra


def orientation_of(image: Image.Image) -> object:
    with suppress(Exception):  # whatever is wrong with the metadata, the pixels are good
        return image.getexif().get(ORIENTATION)
    return None


def is_raw(file: IO[bytes], head: bytes, has_raw_suffix: bool) -> bool:
    if not head.startswith(_TIFF) or has_raw_suffix:
        is_other = not head or head.startswith((JPEG_START, PNG_START))
        return bool(_RAW.match(head)) or (has_raw_suffix and not is_other)
    with suppress(Exception):
        tags = Image.Exif()
        tags.load_from_fp(file)
        return bool(_RAW.match(head)) or _DNG_VERSION in tags or tags.keys() >= {_MAKE, _SUB_IFDS}
    return False


def open_raw(file: IO[bytes]) -> Any:
    rawpy = RAW.load()
    file.seek(0)
    try:
        raw = rawpy.RawPy()
        raw.open_buffer(file)
    except rawpy.LibRawError as error:
        raise ValueError("not a whole RAW file of a known camera") from error
    return raw


def raw_preview(raw: Any, at_least: int) -> Image.Image | None:
    """The camera's own rendering, if it is large enough."""
    with suppress(RAW.load().LibRawError, UnidentifiedImageError):
        data = raw.extract_thumb().data
        is_jpeg = isinstance(data, bytes)
        image = Image.open(io.BytesIO(data), formats=["JPEG"]) if is_jpeg else Image.fromarray(data)
        image.getexif()[ORIENTATION] = _LIBRAW_ORIENTATIONS.get(raw.sizes.flip, 1)
        if min(image.size) >= min(at_least, 1000):
            return image
    return None


def jpeg_xl_size(file: IO[bytes], head: bytes) -> tuple[int, int] | None:
    """From the size header of ISO/IEC 18181-1, or None for any other format."""
    if not head.startswith(_JPEG_XL):
        return None
    file.seek(0)
    while head.startswith(_JPEG_XL[1]):  # the boxes of the container
        length, kind = struct.unpack(">I4s", file.read(8))
        length = int.from_bytes(file.read(8)) - 8 if length == 1 else length
        if kind in (b"jxlc", b"jxlp"):
            file.read(4 * (kind == b"jxlp"))
            break
        file.seek(max(0, length - 8), io.SEEK_CUR)
    bits = int.from_bytes(file.read(12)[2:], "little")

    def take(count: int) -> int:
        nonlocal bits
        value, bits = bits % (1 << count), bits >> count
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height, ratio = side(), take(3)
    across, down = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))[ratio - 1]
    return (height * across // down if ratio else side()), height


def decode_jpeg_xl(file: IO[bytes]) -> Image.Image:
    """With the library's decoder itself: its plugin cannot load under Pillow 13.1."""
    file.seek(0)
    holds_jpeg, info, content, profile, *_ = JPEG_XL.load().Decoder()(file.read())
    if holds_jpeg:
        return Image.open(io.BytesIO(content), formats=["JPEG"])
    mode = "F" if info.mode == "F;16" else info.mode  # which the decoder has widened
    image = Image.frombytes(mode, (info.width, info.height), content)
    image.info["icc_profile"] = bytes(profile)
    return image


def bare_png(content: bytes) -> bytes:
    """Without text, and without whatever else is damaged or too large and holds no pixels."""
    kept, position = [PNG_START], len(PNG_START)
    while position + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, position)
        chunk = content[position : position + length + 12]
        is_wanted = kind in (b"tRNS", b"eXIf", b"cICP")
        if kind[:1].isupper() or (is_wanted and zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:]):
            kept.append(chunk)
        position += length + 12
    return b"".join(kept)


def has_last_scan(jpeg: bytes) -> bool:
    """Whether its last scan is of the finest detail, which a progressive JPEG ends with."""
    at = jpeg.rfind(b"\xff\xda") + 2
    end = at + int.from_bytes(jpeg[at : at + 2])
    return jpeg[end - 2] == 63 and jpeg[end - 1] % 16 == 0


def bare_jpeg(content: bytes) -> bytes:
    """Without metadata, but for its orientation and Adobe's note of how the colours are coded."""
    kept, position = [content[:2]], 2
    while content[position : position + 1] == b"\xff" and content[position + 1] != 0xDA:
        marker = content[position + 1]
        end = position + 2 + int.from_bytes(content[position + 2 : position + 4])
        segment, position = content[position:end], end
        if segment[4:10] == b"Exif\0\0":
            with suppress(Exception):
                old, new = Image.Exif(), Image.Exif()
                old.load(segment[4:])
                new[ORIENTATION] = int(old[ORIENTATION])
                kept.append(segment[:2] + (len(exif := new.tobytes()) + 2).to_bytes(2) + exif)
        elif marker < 0xE0 or (segment[4:9] == b"Adobe" and len(segment) >= 16):
            kept.append(segment)
    return b"".join([*kept, content[position:]])
