"""Small data and models that tests share."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from captioner import CaptionerError
from captioner.data.encoders import CLIP
from captioner.models.architectures import build_decoder
from captioner.models.decoder import DecoderSettings
from captioner.runtime.encoder import Features

EXAMPLES = Path(__file__).parent.parent / "examples"
TINY_ENCODER = "test_resnet.r160_in1k"
TINY_RECIPE = f"""
[encoder]
name = "{TINY_ENCODER}"
size = 64
channels = 16

[model]
hidden = 32
embedding = 16
attention = 8
dropout = 0
word_vectors = "random"

[[stages]]
epochs = 15
learning_rate = 0.02
patience = 15
"""
COLOURS = ("red", "green", "blue", "orange")


def write_shapes(folder, count=32):
    """Squares on white. The last eight pictures are for validation and the test."""
    chance, images = random.Random(0), []
    for number in range(count):
        colour = COLOURS[number % len(COLOURS)]
        image = Image.new("RGB", (64, 64), "white")
        left, top = chance.randrange(12), chance.randrange(12)
        ImageDraw.Draw(image).rectangle((left, top, left + 50, top + 50), colour)
        image.putpixel((63, 63), (number, 0, 0))
        image.save(folder / f"{number}.png")
        article = "An" if colour == "orange" else "A"
        captions = [f"{article} {colour} square on paper.", f"{article} {colour} square."]
        split = "train" if number < count - 8 else "val" if number < count - 4 else "test"
        sentences = [{"raw": caption} for caption in captions]
        images.append({"filename": f"{number}.png", "split": split, "sentences": sentences})
    path = folder / "shapes.json"
    path.write_text(json.dumps({"images": images}))
    return path


def metrics(result):
    """The rows of a training result's metrics.jsonl."""
    lines = result.model.with_name("metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def random_decoder(arch="adaptive", words=6, seed=0, members=1):
    """Its weights are large, so that its predictions differ clearly."""
    torch.manual_seed(seed)
    settings = DecoderSettings(words, 7, 9, 12, 10, 8, dropout=0.0, members=members)
    decoder = build_decoder(arch, settings).eval()
    for weight in decoder.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return decoder.requires_grad_(False)


def random_features(pictures, seed=0):
    chance = np.random.default_rng(seed)
    return Features(*(chance.standard_normal((pictures, *s), np.float32) for s in [(4, 7), (9,)]))


def require_encoder(entry):
    """Mirrors of the hub do not all have the large encoder."""
    try:
        entry.download(text=True)
    except CaptionerError as error:
        if "Cannot download" not in str(error) or entry is CLIP:
            raise
        pytest.skip(str(error))
