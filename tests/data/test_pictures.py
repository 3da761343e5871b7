import io
import os
import struct
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin, TiffImagePlugin

from captioner.data import pictures
from captioner.data.picture_sources import picture_list
from captioner.data.pictures import PictureError, load_picture, load_pixels
from tests.toys import EXAMPLES

PHOTO = Image.open(EXAMPLES / "coffee.jpg").resize((120, 80))


def distance(path, expected):
    return np.abs(load_pixels(path, 32).astype(int) - load_pixels(expected, 32)).mean()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", kind) for kind in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "HEIF", "DIB", "TGA")]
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
        (png_header(1, 100_000_000), "a side is over"),
    ],
    ids=["empty", "cut", "text", "large", "huge", "thin"],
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


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def exif_of(*entries):
    """Written by hand, since Pillow refuses to write odd values."""
    fields = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + fields + bytes(4)


TURNED = (0x0112, 3, 1, b"\x06")
SIDEWAYS = PHOTO.transpose(Image.Transpose.ROTATE_90)


def with_large_text():
    info = PngImagePlugin.PngInfo()
    info.add_itxt("workflow", "node " * 600_000, zip=True)
    return saved(SIDEWAYS, "PNG", pnginfo=info, exif=exif_of(TURNED))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "content",
    [
        saved(SIDEWAYS, "JPEG", exif=exif_of(TURNED, (0x011B, 2, 4, b"300"))),
        saved(PHOTO, "PNG", exif=b"Exif\0\0rubbish, really"),
        saved(PHOTO, "WEBP", exif=b"Exif\0\0rubbish, really"),
        with_large_text(),
        saved(PHOTO, "PNG", dpi=(72, 72)).replace(b"pHYs\0", b"pHYs\1"),
        saved(SIDEWAYS, "JPEG", exif=exif_of(TURNED)).replace(
            b"\xff\xdb", b"\xff\xee\0\x07Adobe\xff\xdb", 1
        ),
        saved(PHOTO, "JPEG")[:-2],
        saved(PHOTO, "JPEG", progressive=True)[:-2],
    ],
    ids=["text tag", "PNG", "WEBP", "large text", "checksum", "segment", "no end", "progressive"],
)
def test_whole_pixels_are_read_whatever_is_around_them(content):
    assert load_picture(content, 32).full_size == PHOTO.size
    assert distance(content, PHOTO) < 6


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_that_lacks_pixels_is_never_mended(options):
    content = saved(PHOTO, "JPEG", **options)
    for end in range(700, len(content) * 6 // 10, 7):
        with pytest.raises(PictureError):
            load_pixels(content[:end], 64)


def test_a_linear_profile_is_applied_though_it_is_called_srgb():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    at = srgb.index(b"para") + 8
    linear = srgb[:at] + struct.pack(">HHI", 0, 0, 1 << 16) + srgb[at + 8 :]
    grey = Image.new("RGB", (8, 8), (55, 55, 55))
    assert (load_pixels(saved(grey, "PNG", icc_profile=linear), 4) == 128).all()
    assert distance(saved(PHOTO, "PNG", icc_profile=srgb), PHOTO) == 0


# ITU-R BT.2408 puts an 18% grey card at 38% of either signal, and paper white at 58% or 75%.
@pytest.mark.parametrize(("transfer", "white"), [(16, 148), (18, 191)])
def test_hdr_is_tone_mapped(transfer, white):
    import pillow_heif

    pillow_heif.register_heif_opener()

    def shown(level):
        flat = Image.new("RGB", (64, 64), (level,) * 3)
        coding = {"color_primaries": 9, "transfer_characteristics": transfer}
        return load_pixels(saved(flat, "HEIF", save_nclx_profile=True, **coding), 4).mean()

    assert shown(97) == pytest.approx(101, abs=3)
    assert 225 < shown(white) < shown(240) <= 255


def test_jpeg_xl_is_read_and_its_size_known_before_it_is_decoded(tmp_path, monkeypatch):
    pytest.importorskip("pillow_jxl")
    for mode in ("RGB", "RGBA", "L"):
        assert distance(saved(PHOTO.convert(mode), "JXL"), PHOTO.convert(mode)) < 6
    PHOTO.save(source := tmp_path / "a.jpg")
    assert distance(saved(Image.open(source), "JXL", lossless_jpeg=True), source) < 2
    for size, container in [((64, 32), False), ((601, 75), True), ((90, 60), False)]:
        content = saved(PHOTO.resize(size), "JXL", use_container=container)
        assert pictures.formats.jpeg_xl_size(io.BytesIO(content), content) == size
    monkeypatch.setitem(sys.modules, "pillow_jxl", None)
    with pytest.raises(PictureError, match="`jxl` extra"):
        load_pixels(content, 32)


def dng(preview):
    """A grey sensor that lay on its side, with the camera's JPEG if there is one."""

    def directory(at, tags):
        ifd = TiffImagePlugin.ImageFileDirectory_v2()
        ifd.update(tags)
        return ifd.tobytes(at).ljust(500, b"\0")

    sensor = np.full((120, 80), 20_000, "<u2").tobytes()
    common = {256: 80, 257: 120, 271: "Maker", 274: 6, 278: 120, 50706: b"\1\4\0\0"}
    raw = common | {254: 0, 258: 16, 259: 1, 262: 32803, 277: 1, 33421: (2, 2), 33422: b"\0\1\1\2"}
    jpeg_ = common | {254: 1, 258: (8, 8, 8), 259: 7, 262: 6, 277: 3, 330: 508}

    def placed(at, tags, start, content):  # Pillow counts a strip from the directory's end
        tags = tags | {279: len(content)}
        first = TiffImagePlugin.ImageFileDirectory_v2()
        first.update(tags | {273: 0})
        return directory(at, tags | {273: start - at - len(first.tobytes(at))})

    first = (
        placed(8, jpeg_, 1008 + len(sensor), preview) if preview else placed(8, raw, 1008, sensor)
    )
    return b"II*\0\x08\0\0\0" + first + placed(508, raw, 1008, sensor) + sensor + preview


def test_raw_is_read_through_its_preview_or_else_developed(tmp_path, monkeypatch):
    pytest.importorskip("rawpy")
    (tmp_path / "a.dng").write_bytes(content := dng(saved(SIDEWAYS, "JPEG")))
    assert distance(tmp_path / "a.dng", PHOTO) < 6
    assert distance(content, tmp_path / "a.dng") == 0
    assert load_picture(dng(b""), 64).full_size == (120, 80)
    (tmp_path / "b.nef").write_bytes(b"II*\0" + bytes(99))
    with pytest.raises(PictureError, match="not a whole RAW file"):
        load_pixels(tmp_path / "b.nef", 32)
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(PictureError, match="`raw` extra"):
        load_pixels(content, 32)


@pytest.mark.skipif(os.name == "nt", reason="needs a pipe")
def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "a.jpg")
    with pytest.raises(PictureError, match="not a regular file"):
        load_pixels(tmp_path / "a.jpg", 32)


def test_pictures_that_do_not_fit_together_take_turns(monkeypatch):
    monkeypatch.setattr(pictures, "_SHARED_BYTES", 2 * 4 * 120 * 80)
    shown, inside, most = pictures._as_shown, set(), []

    def watched(*arguments):
        inside.add(threading.get_ident())
        time.sleep(0.01)
        most.append(len(inside))
        inside.remove(threading.get_ident())
        return shown(*arguments)

    monkeypatch.setattr(pictures, "_as_shown", watched)
    with ThreadPoolExecutor(6) as pool:
        assert len(list(pool.map(load_pixels, [saved(PHOTO, "PNG")] * 12, [8] * 12))) == 12
    assert max(most) <= 2
    monkeypatch.setattr(pictures, "_MAX_BYTES", 1000)
    with pytest.raises(PictureError, match="GB of memory"):
        load_pixels(saved(PHOTO, "PNG"), 8)


@pytest.mark.parametrize("mode", ["I;16", "F", "RGBA", "P"])
def test_strips_give_what_the_whole_gives(monkeypatch, mode):
    grey = np.asarray(PHOTO.convert("L"))
    deep = {"I;16": grey.astype(np.uint16) * 257, "F": grey.astype(np.float32) * 3}
    image = Image.fromarray(deep[mode]) if mode in deep else PHOTO.convert(mode)
    whole = load_pixels(image, 16)
    monkeypatch.setattr(pictures, "_STRIP_PIXELS", 1500)
    assert (load_pixels(image, 16) == whole).all()


def test_a_long_strip_is_squeezed_before_it_is_resampled():
    picture = load_picture(Image.new("L", (1, 900_000)), 224)
    assert picture.full_size == (1, 900_000)
    assert picture.image.height < 40_000


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_every_form_of_a_file_gives_its_pixels(tmp_path, name):
    PHOTO.save(path := tmp_path / name)
    (loaded := Image.open(path)).load()
    (at_its_end := io.BytesIO()).write(path.read_bytes())
    with path.open("rb") as file, Image.open(path) as opened:
        for form in (str(path), path.read_bytes(), file, at_its_end, opened, loaded):
            assert distance(form, path) == 0
        assert not file.closed
        assert np.asarray(opened).shape == (80, 120, 3)
    loaded.paste("blue", (0, 0, 120, 80))
    assert (load_pixels(loaded, 4) == (0, 0, 255)).all()


@pytest.mark.parametrize("size", [(640, 480), (1280, 720)])
def test_a_jpeg_of_usual_size_gives_exactly_the_pixels_of_its_array(tmp_path, size):
    PHOTO.resize(size).save(path := tmp_path / "a.jpg")
    with Image.open(path) as image:
        assert np.array_equal(load_pixels(path, 224), load_pixels(np.asarray(image), 224))


def test_arrays_and_tensors_give_their_picture():
    import torch

    array = np.array(PHOTO)
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    shares = (tensor / 255).requires_grad_()
    for form in (array, array / 255, array.astype(int), array[None], tensor, shares, shares[None]):
        assert distance(form, PHOTO) == 0
    assert distance(array[..., 0], PHOTO.getchannel("R")) == 0
    assert distance(np.asarray(Image.open(io.BytesIO(jpeg()))), jpeg()) < 2
    for one in ("a.jpg", b"abc", io.BytesIO(b"a\nb"), PHOTO, array, tensor):
        assert [id(x) for x in picture_list(one)] == [id(one)]
    assert len(picture_list(np.stack([array] * 2))) == len(picture_list(iter("ab"))) == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"x" * 50_000, "<50,000 bytes>: not a picture"),
        (np.full((8, 8, 3), -2.0), r"<ndarray of shape \(8, 8, 3\)>: its values run from -2"),
        (np.zeros((8, 8, 8)), "at most 4 channels"),
        (io.StringIO("a"), "open as text"),
        (7, "<int>: not a path"),
    ],
    ids=["bytes", "normalised", "channels", "text", "number"],
)
def test_what_is_no_picture_gets_a_short_message(source, message):
    with pytest.raises(PictureError, match=message):
        load_pixels(source, 8)
