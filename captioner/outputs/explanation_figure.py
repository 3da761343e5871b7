"""An explanation as a figure: a panel for each word, over the curve of their grounding."""

import math
import textwrap
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from captioner.arrays import Floats
from captioner.captioning.explanation import ExplainedWord, Explanation
from captioner.captioning.teacher_forcing import upsampling
from captioner.files import atomic_path
from captioner.output_checks import check_replaceable, check_target

_MAKER = "captioner explain"
_MAKER_KEYS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
_STYLE: dict[Any, Any] = {"font.size": 8, "text.parse_math": False, "pdf.fonttype": 42}
_INK, _GREY = "#b5301f", "#666666"
_MOST_COLUMNS, _DPI = 6, 200
# In inches. The width is that of a two-column page's text.
_WIDTH, _GAP, _LABEL, _LINE, _CURVE, _AXIS = 7.0, 0.06, 0.24, 0.19, 0.95, 0.55


def check_figure(target: Path) -> None:
    check_target(target, _MAKER_KEYS)
    check_replaceable(target, "a figure of `explain`", _MAKER)


def draw_explanation(explanation: Explanation, target: str | Path) -> None:
    """Write a .png, .svg or .pdf file. An earlier figure is replaced, but no other file."""
    check_figure(target := Path(target))
    suffix = target.suffix.lower()
    with rc_context(_STYLE), atomic_path(target) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it shows as a box
        _figure(explanation).savefig(
            partial, format=suffix[1:], dpi=_DPI, metadata={_MAKER_KEYS[suffix]: _MAKER}
        )


def _figure(explanation: Explanation) -> Figure:
    words, image = explanation.words, explanation.image
    rows = math.ceil((1 + len(words)) / _MOST_COLUMNS)
    columns = max(4, math.ceil((1 + len(words)) / rows))
    wide = (_WIDTH - _GAP) / columns - _GAP
    tall = wide * min(1.25, image.height / image.width)
    title = textwrap.wrap(" ".join(filter(str.isprintable, explanation.text.split())), 85)
    has_curve = words[0].grounding is not None
    is_crowded = len(words) * max(len(_name(word)) for word in words) > 100
    under = _CURVE + (0.8 if is_crowded else 0.45) if has_curve else _GAP
    height = 0.1 + len(title) * _LINE + rows * (_LABEL + tall) + under

    figure = Figure(figsize=(_WIDTH, height))

    def place(left: float, bottom: float, across: float, up: float) -> Axes:
        return figure.add_axes((left / _WIDTH, bottom / height, across / _WIDTH, up / height))

    figure.text(0.5, 1 - 0.08 / height, "\n".join(title), ha="center", va="top", size=10)
    photo = image.copy()
    photo.thumbnail((round(1.5 * wide * _DPI), round(1.5 * tall * _DPI) + 1))
    for number, word in enumerate([None, *words]):
        row, column = divmod(number, columns)
        bottom = under + (rows - 1 - row) * (_LABEL + tall)
        axes = place(_GAP + column * (wide + _GAP), bottom, wide, tall)
        axes.set_axis_off()
        axes.imshow(photo if word is None else _overlay(photo, word.attention))
        if word:
            axes.set_title(_name(word), size=9, pad=3, y=1)
    if has_curve:
        axes = place(_AXIS, under - _CURVE - 0.17, _WIDTH - _AXIS - _GAP, _CURVE)
        _draw_curve(axes, words, is_crowded=is_crowded)
    return figure


def _name(word: ExplainedWord) -> str:
    name = word.word if len(word.word) <= 13 else word.word[:12] + "…"
    return name if word.is_known else f"[{name}]"


def _overlay(photo: Image.Image, attention: Floats) -> NDArray[np.uint8]:
    """The photo in grey, under the map in colours that run from zero to the map's own peak."""
    rows, columns = attention.shape
    heat = upsampling(rows, photo.height) @ attention @ upsampling(columns, photo.width).T
    colours = colormaps["inferno"](heat / heat.max(), bytes=True)[..., :3]
    blend = 0.55 * colours + 0.45 * np.asarray(photo.convert("L"))[..., None]
    return np.asarray(blend, np.uint8)


def _draw_curve(axes: Axes, words: tuple[ExplainedWord, ...], *, is_crowded: bool) -> None:
    places, values = np.arange(len(words)), np.array([word.grounding for word in words])
    axes.plot(places, values, "o-", color=_INK, markersize=3.5, linewidth=1.2, clip_on=False)
    axes.set(xlim=(-0.5, len(words) - 0.5), ylim=(0, 1), yticks=[0, 0.5, 1])
    axes.set_ylabel("grounding, 1 − β")
    axes.set_xticks(places, map(_name, words), size=min(8, 300 / len(words)))
    for label in axes.get_xticklabels() if is_crowded else ():
        label.set(rotation=45, ha="right", rotation_mode="anchor")
    axes.grid(axis="y", linewidth=0.4, color="#dddddd")
    axes.tick_params(length=2, color=_GREY)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_GREY)
