"""A tiny world of coloured squares on white, and a stand-in for CLIP's text tower."""

import random
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

from captioner import train
from captioner.features.text import TextCache, TextEncoder
from tests.toys import COLOURS, TINY_ENCODER

SIDE = 128
ENCODER = f"""
[encoder]
name = "{TINY_ENCODER}"
size = {SIDE}
channels = 16
"""


def stage(objective, epochs, **settings):
    if objective != "cca":
        settings = {"learning_rate": 0.01, "batch_size": 16, "patience": 99} | settings
    lines = [f"{name} = {value}" for name, value in settings.items()]
    return "\n".join(["[[stages]]", f'objective = "{objective}"', f"epochs = {epochs}", *lines, ""])


def bag_of_words(_, sentences):
    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(1024, np.float32)

    sums = np.stack([sum(map(vector, text.lower().split())) for text in sentences])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def toy_text():
    with pytest.MonkeyPatch.context() as patch:
        for tower in (TextCache, TextEncoder):
            patch.setattr(tower, "encode", bag_of_words)
            patch.setattr(tower, "pieces", lambda _, text: text.split())
        yield


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    """The Entities layout: two squares a picture, whose boxes are stated at twice its size."""
    folder, chance = tmp_path_factory.mktemp("squares"), random.Random(0)
    for name in ("images", "Sentences", "Annotations"):
        (folder / name).mkdir()
    for number in range(64):
        image, things = Image.new("RGB", (SIDE, SIDE), "white"), ""
        colours = chance.sample(COLOURS, 2)
        for chain, colour in enumerate(colours):
            left, top = 64 * chain + chance.randrange(8), chance.randrange(72)
            ImageDraw.Draw(image).rectangle((left, top, left + 55, top + 55), colour)
            edges = {
                "xmin": 2 * left + 1,
                "ymin": 2 * top + 1,
                "xmax": 2 * left + 112,
                "ymax": 2 * top + 112,
            }
            box = "".join(f"<{edge}>{value}</{edge}>" for edge, value in edges.items())
            things += f"<object><name>{chain}</name><bndbox>{box}</bndbox></object>"
        image.save(folder / "images" / f"{number}.jpg", quality=95)
        size = f"<size><width>{2 * SIDE}</width><height>{2 * SIDE}</height></size>"
        (folder / "Annotations" / f"{number}.xml").write_text(
            f"<annotation>{size}{things}</annotation>"
        )
        first, second = (f"[/EN#{chain}/other {colour}]" for chain, colour in enumerate(colours))
        (folder / "Sentences" / f"{number}.txt").write_text(
            f"{first} and {second}\n{second} by {first}\n"
        )
    for split, numbers in {"train": range(48), "val": range(48, 56), "test": range(56, 64)}.items():
        (folder / f"{split}.txt").write_text("\n".join(map(str, numbers)))
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory, encoder_folder, toy_text):
    def run(data, arch, model, stages, out=None, **options):
        folder = tmp_path_factory.mktemp(arch)
        sizes = "".join(f"{name} = {value}\n" for name, value in model.items())
        text = f"{ENCODER}[model]\ndropout = 0\n{sizes}" + "".join(
            stage(*s[:2], **s[2]) for s in stages
        )
        (folder / "recipe.toml").write_text(text)
        options |= {"recipe": folder / "recipe.toml", "encoder_folder": encoder_folder}
        return train(data, out or folder / "run", arch=arch, device="cpu", **options)

    return run
