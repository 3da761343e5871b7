"""Files that version 0.3.0 wrote with its shipped model. They are never to be made again."""

import os
import shutil
from pathlib import Path

import pytest

from tests.labels.people import rows, shown
from tests.outputs import fake_captioner
from tests.outputs.fake_captioner import paint

caption = fake_captioner.caption
STORED = Path(__file__).parents[1] / "data" / "captioned-0.3.0"
COMMANDS = {
    "table.csv": ["--prefix", "sks,", "--n-best", "2"],
    "results.json": [],
    "gallery.html": [],
}


@pytest.fixture
def go_on(caption):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    for picture in Path("photos").iterdir():
        os.utime(picture, (1700000000, 1700000000))
    return lambda out: caption(".", "-o", out, "--model", "7f599ae3bfad79c0ca33", *COMMANDS[out])


@pytest.mark.parametrize("out", COMMANDS)
def test_it_is_continued_and_its_labels_then_follow_their_pictures(go_on, out):
    before = shown(out)
    assert not go_on(out).seen
    assert shown(out) == before
    if out != "gallery.html":
        assert rows(out) == rows(str(STORED / out))
    paint("photos/d.png", "white"), Path("photos").rename("moved")
    assert go_on(out).seen == ["moved/d.png"]
    assert [shown(out)[name.replace("photos", "moved")] for name in before] == [*before.values()]
    assert len(shown(out)) == 4


@pytest.mark.parametrize(
    ("out", "picture", "text"),
    [("table.csv", "photos/b.png", "sks, my lawn"), ("results.json", "photos/c.png", "The sea")],
)
def test_only_its_corrections_outlast_new_pictures(go_on, out, picture, text):
    for path in Path("photos").iterdir():
        paint(path, "white")
    go_on(out)
    texts = shown(out)
    assert texts.pop(picture) == text
    assert [text.endswith("A white thing.") for text in texts.values()] == [True, True]
