import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from captioner import Searcher
from captioner.cli import cli
from captioner.data.model_file import SHIPPED, ModelFile
from captioner.errors import CaptionerError
from captioner.matching.boxes import overlaps
from tests.toys import EXAMPLES

ASTRONAUT = EXAMPLES / "astronaut.jpg"


def run(*arguments, status=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result


def test_the_heads_take_at_most_20_megabytes():
    assert sum(SHIPPED[name].stat().st_size for name in ("search", "locate", "align")) <= 20_000_000


def test_a_head_refuses_borrowed_tensors_that_have_changed(tmp_path, monkeypatch):
    lender = ModelFile.load("locate")
    monkeypatch.setitem(SHIPPED, "locate", tmp_path / "locate.safetensors")
    lender.with_part("projection", {"gain": np.ones(1, np.float32)}).save(SHIPPED["locate"])
    with pytest.raises(CaptionerError, match="another version"):
        ModelFile.load("search")


def test_a_users_run_folder_comes_before_a_shipped_head_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "search").mkdir()
    shutil.copyfile(SHIPPED["align"], tmp_path / "search" / "model.safetensors")
    assert ModelFile.load("search").header.arch == "alignment"
    assert Searcher().model.header.arch == "two-branch"


def test_evaluate_measures_matching_models(squares):
    def scores(*arguments):
        return run("evaluate", squares, "--json", *arguments)["systems"][0]["scores"]

    located = scores("--task", "localization")
    assert located["whole_picture_R@1"] == 0 < located["R@10"] <= located["upper_bound"]
    assert scores("--task", "retrieval", "--model", "clip")["text_to_image_R@1"] > 1 / 8
    assert "measured alone" in run("evaluate", squares, "--model", "search", status=2).stderr


def test_search_ranks_pictures_names_a_broken_one_and_writes_a_sheet(tmp_path):
    folder, sheet = shutil.copytree(EXAMPLES, tmp_path / "photos"), tmp_path / "found.html"
    (folder / "broken.jpg").write_text("no picture")
    result = run("search", folder, "a <b>cat</b>", "-n", 2, "-o", sheet, status=1)
    assert [line.split("\t")[0] for line in result.stdout.splitlines()][::2] == [
        str(folder / "cat.jpg")
    ]
    assert "broken.jpg: not a picture" in result.stderr
    assert "a &lt;b&gt;cat" in sheet.read_text("utf-8")

    (folder / "broken.jpg").unlink()
    Image.open(folder / "rocket.jpg").reduce(2).save(folder / "small.png")
    [similar] = run("search", folder, folder / "rocket.jpg", "-n", 1, "--json")
    assert similar["file_name"] == str(folder / "small.png")


def test_search_finds_the_sentences_that_fit_a_picture(tmp_path):
    lines = ["a sleeping dog", "", "a cup of café coffee ", "a rocket", "a rocket"]
    (file := tmp_path / "lines.txt").write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
    found = run("search", file, EXAMPLES / "coffee.jpg", "--json")
    assert (found[0]["text"], len(found)) == ("a cup of café coffee", 3)


def test_boxes_are_in_the_pixels_that_a_viewer_shows(tmp_path):
    # The cat is on the right of a wide picture, which is stored on its side.
    wide = Image.new("RGB", (2400, 1200))
    for left, name in [(0, "coffee.jpg"), (1200, "cat.jpg")]:
        wide.paste(Image.open(EXAMPLES / name).resize((1200, 1200)), (left, 0))
    exif = Image.Exif()
    exif[0x0112] = 6
    wide.rotate(90, expand=True).save(photo := tmp_path / "photo.jpg", exif=exif)
    for _ in range(2):
        [cat] = run("locate", photo, "a cat", "-o", tmp_path / "drawn.png", "--json")
    assert overlaps(np.array([cat["box"]]), np.array([[1200, 0, 2400, 1200]])) > 0.5
    assert Image.open(tmp_path / "drawn.png").size == (1600, 800)


def test_a_drawing_never_replaces_a_users_picture(tmp_path):
    photo = shutil.copyfile(ASTRONAUT, tmp_path / "photo.jpg")
    assert "is not a drawing" in run("locate", photo, "a flag", "-o", photo, status=1).stderr
    assert photo.read_bytes() == ASTRONAUT.read_bytes()


def test_the_bonus_decides_how_finely_a_sentence_is_cut():
    sentence = "A smiling woman in an orange suit next to a flag"
    fine, whole = (run("align", ASTRONAUT, sentence, "--bonus", x, "--json") for x in (0, 1000))
    assert " ".join(snippet["text"] for snippet in fine) == sentence
    assert len(fine) > 2
    assert [snippet["text"] for snippet in whole] == [sentence]


def test_regions_are_captioned():
    [picture] = run("caption", ASTRONAUT, "--regions", 4, "--json")
    assert len({tuple(region["box"]) for region in picture["regions"]}) == 4
    assert {"a spacesuit", "a space shuttle"} <= {region["text"] for region in picture["regions"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", EXAMPLES, " "], "no words"),
        (["search", EXAMPLES, "a cat", "-n", 0], "at least 1"),
        (["search", ASTRONAUT, "a cat"], "not a folder"),
        (["search", EXAMPLES, "a cat", "--model", "locate"], "cannot search"),
        (["locate", ASTRONAUT, "a flag", "-o", "a.gif"], "must end in .png"),
        (["align", ASTRONAUT, "..."], "no words"),
        (["align", ASTRONAUT, "a " * 129], "128 words"),
        (["align", ASTRONAUT, "a flag", "--bonus", "nan"], "0 or more"),
        (["caption", ASTRONAUT, "--regions", 20], "from 1 to 19"),
        (["caption", ASTRONAUT, "--regions", 2, "--sidecar", "txt"], "--sidecar"),
        (["caption", EXAMPLES, "--regions", 2, "-o", "a.png"], "draws one picture"),
    ],
)
def test_wrong_use_is_named(arguments, message):
    assert message in run(*arguments, status=2).stderr


@pytest.mark.parametrize(
    "arguments", [["search", EXAMPLES, "a cat"], ["locate", ASTRONAUT, "a flag"]]
)
def test_a_warm_command_does_not_import_torch(arguments):
    run(*arguments)
    command = [sys.executable, "-X", "importtime", "-m", "captioner", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "onnxruntime" in modules
    assert "torch" not in modules
