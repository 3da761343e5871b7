import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from captioner import Captioner, CaptionerError, Explanation, draw_explanation, explain
from captioner.captioning.explanation import ExplainedWord
from captioner.captioning.teacher_forcing import require_attention
from captioner.cli import cli
from captioner.data.model_file import Header, ModelFile
from captioner.runtime.decoder import DecoderRunner
from tests.toys import random_decoder


@pytest.fixture
def run(tiny_model, shapes):
    def run(*flags, picture=shapes.parent / "3.png"):
        words = ["explain", picture, "--model", tiny_model, *flags]
        return CliRunner().invoke(cli, list(map(str, words)))

    return run


def test_it_explains_the_caption_that_the_model_writes(run, tiny_model, shapes):
    result = json.loads(run("--json").stdout)
    assert result["caption"] == Captioner(tiny_model).caption(shapes.parent / "3.png").text
    assert [word["word"] for word in result["words"]][:3] == ["An", "orange", "square"]
    for word in result["words"]:
        assert np.sum(word["attention"]) == pytest.approx(1)
        assert 0 <= word["grounding"] <= 1


def test_a_users_words_are_judged_against_the_picture(tiny_model, shapes):
    right, wrong = (
        explain(shapes.parent / "0.png", f"a {colour} (zebra)", model=tiny_model).words
        for colour in ("red", "blue")
    )
    assert right[1].probability > 0.5 > wrong[1].probability
    assert [(x.word, x.is_known) for x in right[1:4]] == [
        ("red", True),
        ("(", False),
        ("zebra", False),
    ]


def test_a_warm_run_draws_without_torch(tiny_model, shapes, tmp_path):
    words = ["explain", f"{shapes.parent}/0.png", f"--model={tiny_model}", f"-o{tmp_path}/a.png"]
    code = f"import sys; sys.modules['torch'] = None; from captioner.cli import cli; cli({words})"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert Image.open(tmp_path / "a.png").width == 1400


def test_text_stays_text_and_a_figure_can_be_drawn_again(run, tmp_path):
    for _ in range(2):
        assert run("--text", r"$\x$ --> <b>& 猫", "-o", tmp_path / "a.svg").exit_code == 0
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")


def test_the_heat_lies_where_the_attention_does(tmp_path):
    top_right = np.array([[0, 1], [0, 0]], np.float32)
    word = ExplainedWord("x", True, 1.0, None, top_right)
    draw_explanation(Explanation("x", (word,), Image.new("RGB", (60, 40))), tmp_path / "a.png")
    pixels = np.asarray(Image.open(tmp_path / "a.png").convert("RGB"), int)
    ys, xs = np.nonzero(np.ptp(pixels, axis=2) > 10)  # the word's panel is all that has colour
    corners = pixels[np.ix_([ys.min() + 5, ys.max() - 5], [xs.min() + 5, xs.max() - 5])].sum(2)
    assert corners.argmax() == 1


def test_a_photo_is_never_drawn_over(run, shapes, tmp_path):
    photo = shutil.copy(shapes.parent / "0.png", tmp_path / "photo.png")
    assert "is not a figure" in run("-o", photo, picture=photo).stderr
    assert photo.read_bytes() == (shapes.parent / "0.png").read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--text", "..."), "words, not 0"),
        (("--text", "a " * 101), "words, not 101"),
        (("-o", "a.gif"), "must end in"),
    ],
)
def test_wrong_use_is_refused(run, flags, message):
    result = run(*flags)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("arch", ["show-tell", "mrnn"])
def test_a_model_without_attention_is_refused(arch):
    decoder = random_decoder(arch)
    header = Header(arch=arch, settings=vars(decoder.settings), encoder=None, words=(), habits=None)
    with pytest.raises(CaptionerError, match=f"{arch} model has no attention"):
        require_attention(ModelFile(header, {}), DecoderRunner.of_module(decoder, "cpu"))
