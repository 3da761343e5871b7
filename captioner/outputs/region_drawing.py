"""Regions as lines of text, as JSON, and drawn on their picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from captioner.data.pictures import load_picture
from captioner.files import atomic_path
from captioner.matching.boxes import Region
from captioner.output_checks import check_replaceable, check_target
from captioner.terminal import printable

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_MARK = "Drawn by captioner"
_SMALLEST, _LARGEST = 720, 1600  # the drawing's longer side
# After Okabe and Ito's colours for colour-blind readers, lightened to bear black text.
_COLOURS = ("#f0e442", "#56b4e9", "#e69f00", "#2fc79b", "#e596c2", "#ff8a4d", "#ffffff")

Rectangle = tuple[float, float, float, float]


def region_line(region: Region) -> str:
    """Left, top, right, bottom, score and text, between tabs."""
    return "\t".join([*map(str, region.box), f"{region.score:.3f}", printable(region.text)])


def region_json(region: Region) -> dict[str, Any]:
    return {"text": region.text, "box": list(region.box), "score": round(region.score, 4)}


def check_drawing(target: Path) -> None:
    """Call before the work. An earlier drawing may be replaced, but never a user's picture."""
    check_target(target, FORMATS)
    check_replaceable(target, "a drawing", _MARK, 300)


def draw_regions(source: Path, regions: Sequence[Region], target: Path) -> None:
    """Each box with its text. Regions that share a box share a colour."""
    picture = load_picture(source, at_least=_LARGEST // 2)
    longer = max(picture.full_size)
    scale = min(max(longer, _SMALLEST), _LARGEST) / longer
    width, height = (max(1, round(side * scale)) for side in picture.full_size)
    image = picture.image.resize((width, height), Image.Resampling.LANCZOS)
    image.info.clear()
    pen, unit = ImageDraw.Draw(image), max(width, height) / 240
    font = ImageFont.load_default(6 * unit)

    colours: dict[tuple[int, ...], str] = {}
    for region in regions:
        colours.setdefault(region.box, _COLOURS[len(colours) % len(_COLOURS)])
    for box, colour in reversed(colours.items()):
        pen.rectangle([edge * scale for edge in box], outline=colour, width=round(unit))
    labels: list[Rectangle] = []
    for region in regions:
        text = _shortened(" ".join(region.text.split()), font, width - 2 * unit)
        size = font.getlength(text) + 2 * unit, 8 * unit
        left, top = min(region.box[0] * scale, width - size[0]), region.box[1] * scale
        labels.append(label := _free_place(left, top, size, height, labels))
        pen.rectangle(label, colours[region.box])
        pen.text((label[0] + unit, label[1] + 4 * unit), text, "black", font, anchor="lm")

    notes = PngImagePlugin.PngInfo()
    notes.add_text("Comment", _MARK)
    with atomic_path(target) as partial:
        kind = FORMATS[target.suffix.lower()]
        image.save(partial, kind, pnginfo=notes, comment=_MARK, quality=90, compress_level=1)


def _shortened(text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, room: float) -> str:
    text = text[:200].encode(errors="replace").decode()
    while len(text) > 4 and font.getlength(text) > room:
        text = text[:-4] + "..."
    return text


def _free_place(
    left: float, top: float, size: tuple[float, float], height: int, taken: Sequence[Rectangle]
) -> Rectangle:
    """At the box's corner, or as near below or above it as covers no other label."""
    top = min(top, height - size[1])
    steps = range(1, len(taken) * 2 + 1)
    for y in [top, *(top + n * size[1] for n in steps), *(top - n * size[1] for n in steps)]:
        right, bottom = left + size[0], y + size[1]
        covers = any(
            left < c and a < right and y < d - 1 and b + 1 < bottom for a, b, c, d in taken
        )
        if not covers and y >= 0 and bottom <= height + 1:
            return left, y, right, bottom
    return left, top, left + size[0], top + size[1]
