import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from captioner import Captioner, CaptionOptions, PictureError, caption_files
from captioner.data.concepts import listed_concepts
from captioner.data.encoders import SHIPPED_ENCODERS
from captioner.data.english import UNSAID_WORDS
from captioner.data.model_file import ModelFile
from captioner.files import WEIGHTS
from tests.toys import EXAMPLES, require_encoder

SUBJECTS = {
    "cat.jpg": {"cat"},
    "coffee.jpg": {"coffee", "cup", "espresso"},
    "photographer.jpg": {"man"},
    "astronaut.jpg": {"woman", "astronaut", "spacesuit"},
    "rocket.jpg": {"rocket"},
}
PHOTOS = [EXAMPLES / name for name in SUBJECTS]


@pytest.fixture(scope="module")
def captioner():
    return Captioner(device="cpu")


@pytest.mark.parametrize(
    ("model", "precision"), [("default", "int8"), ("default", "float32"), ("large", "int8")]
)
def test_it_names_what_is_in_the_example_photos(model, precision):
    require_encoder(SHIPPED_ENCODERS[model])
    captions = Captioner(model, precision=precision).caption_all(PHOTOS)
    for caption, subjects in zip(captions, SUBJECTS.values(), strict=True):
        assert caption.kind == "photo"
        assert subjects & set(caption.text.lower().rstrip(".").split())
        assert caption.text[0].isupper()
        assert caption.text.endswith(".")


def test_the_weights_are_at_most_70_megabytes():
    assert sum(file.stat().st_size for file in WEIGHTS.iterdir()) <= 70_000_000


@pytest.mark.parametrize("name", SHIPPED_ENCODERS)
def test_a_shipped_model_has_the_listed_concepts_and_no_word_that_sorts_people(name):
    model = ModelFile.load(name)
    assert (model.header.series, model.header.concepts) == (name, listed_concepts())
    assert not UNSAID_WORDS & model.vocabulary.numbers.keys()


def test_what_it_cannot_describe_gets_no_scene(captioner):
    figure = Figure()
    figure.subplots().bar(["north", "south", "east"], [3, 5, 2])
    figure.savefig(chart := io.BytesIO(), format="png")
    sketch = Image.new("RGB", (300, 300), "white")
    pen, ink = ImageDraw.Draw(sketch), {"outline": "black", "width": 3}
    pen.polygon([(35, 140), (150, 40), (265, 140)], "firebrick", **ink)
    pen.rectangle((60, 140, 240, 270), "khaki", **ink)
    pen.rectangle((130, 200, 170, 270), "sienna", **ink)
    for left in (78, 186):
        pen.rectangle((left, 165, left + 36, 200), "skyblue", **ink)
    pictures = [chart.getvalue(), Image.new("RGBA", (64, 64)), sketch]
    assert [
        (x.text.replace("building", "house"), x.kind) for x in captioner.caption_all(pictures)
    ] == [
        ("A chart or diagram.", "chart"),
        ("A blank picture.", "blank"),
        ("A drawing of a house.", "drawing"),
    ]


def test_keywords_and_a_mention(captioner):
    caption = captioner.caption(PHOTOS[0], CaptionOptions(keywords=3, mention="sks cat"))
    assert "sks cat" in caption.text
    assert caption.text.count("cat") == 1
    assert "cat" in caption.keywords[0]


@pytest.mark.parametrize("options", [CaptionOptions(), CaptionOptions(sample=True, seed=3)])
def test_a_caption_is_the_same_alone_and_among_others(captioner, options):
    together = [caption.text for caption in captioner.caption_all(PHOTOS, options)]
    assert together == [captioner.caption(photo, options).text for photo in PHOTOS]


def test_a_caption_file_begun_with_the_first_shipped_model_goes_on(tmp_path, monkeypatch):
    with monkeypatch.context() as first_version:
        first_version.setattr(ModelFile, "identity", "7f599ae3bfad79c0ca33")
        caption_files(PHOTOS[:1], output=tmp_path / "out.csv")
    summary = caption_files(PHOTOS[:2], output=tmp_path / "out.csv")
    assert (summary.done, summary.skipped) == (1, 1)


def test_the_seed_changes_a_sample(captioner):
    options = (CaptionOptions(sample=True, temperature=3, seed=seed) for seed in range(4))
    assert len({captioner.caption(PHOTOS[0], each).text for each in options}) > 1


def test_options_shape_the_caption(captioner):
    options = CaptionOptions(
        beginning="A Zxq photo of",
        banned=("cat",),
        plain=True,
        prefix="sks,",
        suffix=", hd",
        n_best=3,
    )
    caption = captioner.caption(Image.open(PHOTOS[0]), options)
    texts = [each.text for each in (caption, *caption.alternatives)]
    assert len(set(texts)) == 3
    for text in texts:
        assert text.startswith("sks, a zxq photo of ")
        assert text.endswith(", hd")
        assert "cat" not in text.replace(",", "").split()


def test_a_bad_file_stops_nothing(captioner, tmp_path):
    bad, good = captioner.caption_all([tmp_path / "absent.jpg", str(PHOTOS[0])])
    assert isinstance(bad, PictureError)
    assert "cat" in good.text


@pytest.mark.parametrize(("name", "least"), [("default", 0.99), ("large", 0.98)])
def test_8_bit_features_are_close_to_float_ones(name, least):
    from captioner.data.pictures import load_pixels
    from captioner.runtime.encoder import EncoderRunner
    from captioner.runtime.options import RuntimeOptions

    require_encoder(SHIPPED_ENCODERS[name])
    model, pooled = ModelFile.load(name), []
    for precision in ("int8", "float32"):
        encoder = EncoderRunner(
            model.header.encoder, {}, "cpu", RuntimeOptions(precision=precision)
        )
        raw = encoder.raw(load_pixels(photo, 224) for photo in PHOTOS)
        vectors = encoder.project(raw, model.projection).pooled
        pooled.append(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    assert least < (pooled[0] * pooled[1]).sum(1).mean() < 0.9999


WATCHED_RUN = """
import sys
from captioner.cli import cli
cli(["caption", *sys.argv[1:]], standalone_mode=False)
print("torch" in sys.modules)
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
@pytest.mark.parametrize("model", SHIPPED_ENCODERS)
def test_a_warm_run_opens_no_connection_and_does_not_import_torch(model, tmp_path):
    require_encoder(SHIPPED_ENCODERS[model])
    expected = Captioner(model).caption(PHOTOS[0]).text
    environment = {name: value for name, value in os.environ.items() if name != "CI"}
    watch = ["strace", "-f", "-o", tmp_path / "calls", "-e", "trace=%network,execve"]
    command = [*watch, sys.executable, "-c", WATCHED_RUN, PHOTOS[0], "--model", model]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == [f"{PHOTOS[0]}\t{expected}", "False"]
    calls = (tmp_path / "calls").read_text()
    assert "execve" in calls
    assert "AF_INET" not in calls  # native libraries' sockets too
