import json
import os
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from captioner.captioning.options import CaptionOptions
from captioner.cli import cli
from captioner.errors import CaptionerError
from captioner.jobs.caption import caption_files
from tests.outputs import fake_captioner
from tests.outputs.fake_captioner import FakeCaptioner, paint, read

caption = fake_captioner.caption
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs signals, or names Windows forbids")


def test_it_prints_path_and_caption_and_ends_with_the_counts(caption):
    paint("b.png", "green"), paint("a.png")
    for name in ("x.zip", ".DS_Store", "._a.jpg", "Thumbs.db", "c.PSD", "d.psd", "e.svg"):
        Path(name).write_bytes(b"junk")
    result = caption(".")
    assert result.stdout == "a.png\tA red thing.\nb.png\tA green thing.\n"
    assert result.stderr == (
        "2 done, 0 skipped, 0 failed; in formats that cannot be read: 2 .psd, 1 .svg.\n"
    )


def test_bad_files_are_named_with_their_causes_and_stop_nothing(caption):
    paint("good.jpg")
    Path("empty.jpg").touch()
    Image.effect_noise((200, 200), 50).save("cut.jpg")
    Path("cut.jpg").write_bytes(Path("cut.jpg").read_bytes()[:2000])
    result = caption(".", "absent.jpg", status=1)
    assert result.stdout == "good.jpg\tA red thing.\n"
    for said in (
        "empty.jpg: the file is empty",
        "cut.jpg: image file is truncated",
        "absent.jpg: ",
    ):
        assert said in result.stderr
    assert result.stderr.endswith("1 done, 0 skipped, 3 failed.\n")


def test_pictures_are_captioned_as_a_viewer_shows_them(caption):
    red = Image.new("RGB", (32, 32), "red")
    turned, exif = red.copy(), Image.Exif()
    turned.paste("blue", (0, 16, 32, 32))
    exif[0x0112] = 6
    turned.save("turned-blue.jpg", exif=exif)
    Image.new("L", (16, 16), 128).save("grey-gray.jpg")
    Image.fromarray(np.full((16, 16), 32768, np.uint16)).save("deep-gray.png")
    Image.new("RGBA", (16, 16), (0, 0, 0, 0)).save("clear-white.png")
    red.convert("P").save("palette-red.png")
    red.convert("CMYK").save("cmyk-red.jpg")
    red.save("moving-red.gif", save_all=True, append_images=[Image.new("RGB", (32, 32), "blue")])
    red.save("png-red.jpg", "PNG")
    for suffix in ("JPG", "jfif", "webp", "avif", "tiff"):
        red.save(f"a-red.{suffix}")
    pytest.importorskip("pillow_heif").from_pillow(red).save("a-red.heic")
    lines = [line.split("\t") for line in caption(".").stdout.splitlines()]
    assert len(lines) == 14
    for name, text in lines:
        assert text == f"A {Path(name).stem.partition('-')[2]} thing."


@pytest.mark.parametrize("listing", [b"b c.png\r\n\r\na.png\r\n", b"b c.png\0a.png\0"])
@pytest.mark.parametrize("paths", [[], ["-"]])
def test_paths_come_on_standard_input(caption, paths, listing):
    paint("a.png"), paint("b c.png"), paint("unasked.png")
    assert caption(*paths, stdin=listing).seen == ["b c.png", "a.png"]


def test_json_is_one_list_even_when_nothing_is_left(caption):
    paint("a.png"), paint("b.png", "blue")
    first, second = json.loads(caption(".", "--json", "--n-best", "2", "--sidecar", "txt").stdout)
    other = {"text": "Guess 1.", "confidence": 0.1}
    assert first == {
        "file_name": "a.png",
        "text": "A red thing.",
        "confidence": 0.9,
        "alternatives": [other],
    }
    assert second["text"] == "A blue thing."
    assert json.loads(caption(".", "--json", "--sidecar", "txt").stdout) == []


@posix_only
def test_a_printed_name_cannot_break_its_line_or_be_a_formula(caption):
    for name in ("=1.png", "a\tb\n\x1b.png", 'é, "x".png'):
        paint(name)
    names = [line.split("\t")[0] for line in caption(".").stdout.splitlines()]
    assert names == ["./=1.png", r'"a\tb\n\u001b.png"', 'é, "x".png']


def test_every_caption_option_has_a_flag(caption, monkeypatch):
    paint("a.png")
    given, caption_all = [], FakeCaptioner.caption_all
    monkeypatch.setattr(
        FakeCaptioner, "caption_all", lambda s, p, o: given.append(o) or caption_all(s, p, o)
    )
    flags = """--beam-size 20 --n-best 2 --length-penalty 0.5 --max-length 9 --sample --seed 7
        --temperature 2 --ban cat,dog --ban man --beginning a --allow-repeats --plain
        --prefix p --suffix s --keywords 2 --mention m"""
    caption("a.png", *flags.split())
    assert given[0].banned == ("cat", "dog", "man")
    assert all(getattr(given[0], each.name) != each.default for each in fields(CaptionOptions))


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([], 2, "Name a picture"),
        (["empty"], 1, "No pictures were found in empty"),
        (["a.png", "-o", "out.xlsx"], 2, "must end in .json"),
        (["a.png", "-o", "absent/out.json"], 1, "Cannot write in absent"),
        (["a.png", "-o", "folder.json"], 1, "not a regular file"),
        (["a.png", "--beam-size", "0"], 2, "beam size"),
        (["a.png", "--min-confidence", "30"], 2, "from 0 to 1"),
        (["a.png", "--seed", "3"], 2, "--sample"),
    ],
)
def test_a_failure_at_the_start_reads_no_picture_and_says_no_done(caption, arguments, status, said):
    paint("a.png"), Path("empty").mkdir(), Path("folder.json").mkdir()
    result = caption(*arguments, status=status)
    assert said in result.stderr
    assert "done" not in result.output
    assert not result.seen


def test_a_model_that_cannot_start_costs_no_earlier_output(caption):
    paint("a.png")
    caption(".", "-o", "out.csv")
    before = read("out.csv")

    def fail(_):
        raise CaptionerError("no such device")

    FakeCaptioner.before_each = fail
    result = caption(".", "-o", "out.csv", "--plain", "--existing", "overwrite", status=1)
    assert "done" not in result.output
    assert not caption(".", "-o", "out.csv").seen
    assert read("out.csv") == before


@posix_only
@pytest.mark.parametrize(
    ("signal", "flags"),
    [
        ("SIGINT", "-o out.csv"),
        ("SIGTERM", "-o out.csv"),
        ("SIGKILL", "-o out.csv"),
        ("SIGKILL", "-o out.csv --existing overwrite"),
        ("SIGKILL", "--sidecar txt"),
        ("SIGKILL", "--sidecar txt --existing overwrite"),
    ],
)
def test_the_same_command_goes_on_after_a_signal(caption, signal, flags):
    for name in "abcd":
        paint(f"{name}.png")
    command = [sys.executable, fake_captioner.__file__, signal, "c.png", ".", *flags.split()]
    stopped = subprocess.run(command, capture_output=True, text=True)
    assert stopped.returncode != 0
    assert "Traceback" not in stopped.stderr
    if signal != "SIGKILL":
        assert len(read("out.csv").splitlines()) == 3
    assert caption(".", *flags.split()).seen == ["c.png", "d.png"]
    if "-o" in flags.split():
        caption(".", "-o", "whole.csv")
        assert read("out.csv") == read("whole.csv")
    else:
        assert {read(f"{name}.txt") for name in "abcd"} == {"A red thing.\n"}
    assert len(caption(".", *flags.split()).seen) == (4 if "overwrite" in flags else 0)


def test_help_imports_nothing_heavy():
    script = """import sys, captioner.cli as c
c.cli(["caption", "--help"], standalone_mode=False)
sys.exit(" ".join({"numpy", "PIL", "tqdm", "torch"} & set(sys.modules)) or None)"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert "Examples:" in run.stdout


def test_a_real_model_runs_with_no_device_flag_and_a_rerun_loads_no_graph(
    tiny_model, shapes, tmp_path, monkeypatch
):
    out, folder = tmp_path / "out.json", shapes.parent
    arguments = ["caption", str(folder), "-o", str(out), "--model", str(tiny_model)]
    assert CliRunner().invoke(cli, arguments).exit_code == 0
    scoring = ["score", str(out), "-r", str(shapes), "--metrics", "bleu", "--json"]
    report = json.loads(CliRunner().invoke(cli, scoring).stdout)
    assert report["systems"][0]["scores"]["Bleu_1"] > 0.8

    monkeypatch.delattr("onnxruntime.InferenceSession")
    summary = caption_files(folder, output=out, models=[tiny_model])
    assert (summary.done, summary.skipped) == (0, 32)
