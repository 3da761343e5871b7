"""Brings a picture's colours to sRGB, from its ICC profile or from HDR."""

import io
import re
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_PQ, _HLG = 16, 18  # transfer functions, and below, primaries, as ITU-T H.273 numbers them
_TO_SRGB = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
}
_PAPER_WHITE = 203  # nits, by ITU-R BT.2408
_KNEE = 0.6  # of paper white. Brighter light is rolled off, not clipped.
_COLOUR_BOX = re.compile(rb"colrnclx\0(.)\0(.)|\0\0\0\x04cICP(.)(.)", re.S)


def hdr_coding(image: Image.Image, head: bytes) -> tuple[int, int] | None:
    """The primaries and transfer function of an HDR picture. `head` is how its file starts."""
    codings = set()
    if nclx := image.info.get("nclx_profile"):
        codings = {(nclx["color_primaries"], nclx["transfer_characteristics"])}
    elif image.format in ("AVIF", "PNG"):  # Pillow does not pass theirs on
        codings = {tuple(b"".join(box)) for box in _COLOUR_BOX.findall(head)}
    # With several, it is an ordinary picture with a gain map. 2 is "not stated".
    codings = {coding for coding in codings if coding[1] != 2}
    if len(codings) != 1 or (image.format == "AVIF" and "icc_profile" in image.info):
        return None
    [(primaries, transfer)] = codings
    return (primaries, transfer) if transfer in (_PQ, _HLG) else None


def to_srgb(image: Image.Image, profile: object, hdr: tuple[int, int] | None) -> Image.Image:
    """An L, RGB, RGBA or CMYK picture as RGB, over white where it is transparent."""
    alpha = image.getchannel("A") if image.mode == "RGBA" else None
    if hdr:
        image = _tone_mapped(image.convert("RGB"), *hdr)
    elif profile and isinstance(profile, bytes) and (transform := _transform(profile, image.mode)):
        image = transform.apply(image)
    image = image.convert("RGB")
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha) if alpha else image


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where a viewer would change nothing: for sRGB itself, and for a broken profile."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        target = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(
            source, target, mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
        if "sRGB" not in ImageCms.getProfileDescription(source):
            return transform
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    # The name is no proof: linear profiles have it too. Its true variants move colours little.
    levels = np.mgrid[0:256:51, 0:256:51, 0:256:51].reshape(3, 6, -1).transpose(1, 2, 0)
    probe = Image.fromarray(levels.astype(np.uint8)).convert(mode)
    moved = np.asarray(transform.apply(probe), np.float32) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(moved).mean() > 6 else None


def _tone_mapped(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    signal = np.arange(256, dtype=np.float32) / 255
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:  # on a display of 1,000 nits
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2
    light = (nits / _PAPER_WHITE)[np.asarray(image)]  # [height, width, 3]
    if primaries in _TO_SRGB:
        light = np.maximum(light @ np.array(_TO_SRGB[primaries], np.float32).T, 0)
    over = np.maximum(light - _KNEE, 0)
    light = np.minimum(light, _KNEE) + (1 - _KNEE) * over / (over + 1 - _KNEE)
    shown = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray((shown * 255).round().astype(np.uint8))
