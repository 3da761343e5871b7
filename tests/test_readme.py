"""The README's commands, word for word, on a very small COCO and the example photos."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from captioner.cli import cli
from captioner.data.encoders import SHIPPED_ENCODERS
from tests.coco_server import coco_server as coco_server
from tests.toys import EXAMPLES, require_encoder

ROOT = EXAMPLES.parent
README = (ROOT / "README.md").read_text("utf-8")
PAGES = [ROOT / "README.md", ROOT / "weights/README.md", *sorted(ROOT.glob("docs/*.md"))]


def run(command):
    result = CliRunner().invoke(cli, shlex.split(command, comments=True), catch_exceptions=False)
    assert result.exit_code == 0, f"{command}: {result.stderr}"
    return result.stdout


@pytest.mark.parametrize("model", SHIPPED_ENCODERS)
def test_the_shown_output_is_the_shipped_models(monkeypatch, model):
    monkeypatch.chdir(ROOT)
    place = list(SHIPPED_ENCODERS).index(model)
    require_encoder(SHIPPED_ENCODERS[model])
    shown = {
        row[0]: row[1 + place]
        for row in re.findall(r"^\| `(\S+.jpg)` \| (.*) \| (.*) \|$", README, re.M)
    }
    assert len(shown) == len(list(EXAMPLES.glob("*.jpg")))
    for line in run(f"caption examples --model {model} --n-best 3").splitlines():
        # Among the three best: CPUs differ in their 8-bit rounding, which can tip a close choice.
        name, text = line.split("\t")
        if shown.get(Path(name).name) == text:
            del shown[Path(name).name]
    assert shown == {}


def test_the_commands_run(coco_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(EXAMPLES / "cat.jpg", "photo.jpg")
    for folder in ("photos", "my-photos"):
        shutil.copytree(EXAMPLES, folder)
    names = sorted(path.name for path in EXAMPLES.glob("*.jpg"))
    for name in names:
        (tmp_path / "my-photos" / name).with_suffix(".txt").write_text(f"One {name[:-4]} here.")
    (tmp_path / "captions.json").write_text(json.dumps({x: [f"A {x[:-4]}."] for x in names}))
    run("caption photos -o results.json")

    printed = {}
    for command in re.findall(r"^captioner (.*)", README, re.M):
        printed[command.split()[0]] = run(command)
        for written in re.findall(r"(?:-o|--out) (\S+)", command):
            assert (tmp_path / written).exists()
    assert "CIDEr" in printed["score"]
    assert "model.safetensors" in printed["train"]
    assert len(printed["search"].splitlines()) == len(names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_between_the_pages_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
