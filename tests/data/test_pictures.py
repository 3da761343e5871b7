import io
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from captioner.data.pictures import PictureError, load_picture, load_pixels
from tests.toys import EXAMPLES

PHOTO = Image.open(EXAMPLES / "coffee.jpg").resize((120, 80))


def distance(path, expected):
    return np.abs(load_pixels(path, 32).astype(int) - load_pixels(expected, 32)).mean()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", kind) for kind in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "HEIF")]
    + [("CMYK", "JPEG"), ("P", "GIF"), ("P", "PNG"), ("RGBA", "PNG"), ("YCbCr", "TIFF")],
)
def test_formats_and_modes_are_known_by_content(tmp_path, mode, kind):
    import pillow_heif

    pillow_heif.register_heif_opener()
    PHOTO.convert(mode).save(tmp_path / "a.jpg", kind)
    assert distance(tmp_path / "a.jpg", PHOTO) < 6


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PHOTO.save(tmp_path / "a", kind, exif=exif)
    tagged = PHOTO.copy()
    tagged.info["exif"] = exif.tobytes()
    shown = ImageOps.exif_transpose(tagged)
    assert load_picture(tmp_path / "a", 16).full_size == shown.size
    assert distance(tmp_path / "a", Image.fromarray(np.asarray(shown))) < 6


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_16_bit_grey_is_scaled_not_clipped(tmp_path, kind):
    grey = PHOTO.convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "a", kind)
    assert distance(tmp_path / "a", grey) < 1


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_shown_over_white(tmp_path, mode):
    Image.new(mode, (9, 9)).save(tmp_path / "a.png", **({"transparency": 0} if mode == "P" else {}))
    assert (load_pixels(tmp_path / "a.png", 4) == 255).all()


def test_an_animation_gives_its_first_frame(tmp_path):
    red, blue = (Image.new("RGB", (9, 9), colour) for colour in ("red", "blue"))
    red.save(tmp_path / "a.gif", save_all=True, append_images=[blue])
    assert distance(tmp_path / "a.gif", red) == 0


def test_a_colour_profile_is_applied_and_a_broken_one_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    PHOTO.save(tmp_path / "a.png", icc_profile=swapped)
    assert distance(tmp_path / "a.png", Image.fromarray(np.asarray(PHOTO)[..., ::-1])) < 2
    PHOTO.save(tmp_path / "b.png", icc_profile=b"nonsense")
    assert distance(tmp_path / "b.png", PHOTO) == 0


def jpeg():
    PHOTO.save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def png_header(width, height):
    chunks = [b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0), b"IDAT"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (jpeg()[:1500], "truncated"),
        (b"<html>Not found</html>", "not a picture"),
        (png_header(20_000, 20_000), "300 megapixels"),
        (png_header(90_000, 90_000), "300 megapixels"),
    ],
    ids=["empty", "cut", "text", "large", "huge"],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(PictureError, match=rf"bad\.jpg: .*{cause}"):
        load_pixels(tmp_path / "bad.jpg", 32)


def test_heic_without_its_extra_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(PictureError, match="`heic` extra"):
        load_pixels(tmp_path / "a.heic", 32)
