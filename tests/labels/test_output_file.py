import csv
import json
import os
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pycocotools.coco import COCO

from captioner.data.annotations import read_annotations
from captioner.labels.journal import Journal, journal_path
from tests.labels.people import rows
from tests.outputs import fake_captioner
from tests.outputs.fake_captioner import paint, read

caption = fake_captioner.caption
TABLES = ["out.json", "out.jsonl", "out.csv", "out.tsv"]
AWKWARD = ["a b, c.png", "é.png", "=1+1.png", "-x.png", "'=y.png"]
if os.name != "nt":
    AWKWARD += ['"q".png', "tab\t.png", "<b>.png"]


def texts(name):
    entries = read_annotations(Path(name))
    return {entry.file_name.removeprefix("./"): " | ".join(entry.captions) for entry in entries}


def edit(name, old, new):
    Path(name).write_bytes(Path(name).read_bytes().replace(old.encode(), new.encode(), 1))


@pytest.mark.parametrize("out", TABLES)
def test_names_and_text_read_back_intact(caption, out):
    for name in AWKWARD:
        paint(name)
    caption(".", "-o", out, "--prefix", '=é"', "--n-best", "2")
    assert texts(out) == dict.fromkeys(AWKWARD, '=é" A red thing.')
    assert "Guess 1." in read(out)


@pytest.mark.parametrize(("out", "dialect"), [("out.csv", "excel"), ("out.tsv", "excel-tab")])
def test_no_cell_is_a_formula_and_every_name_leads_to_its_file(caption, out, dialect):
    names = AWKWARD + ["line\n.png"] * (os.name != "nt")
    for name in names:
        paint(name)
    caption(".", "-o", out, "--prefix", "@me", "--n-best", "2")
    with Path(out).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, dialect)
    assert header[:4] == ["file_name", "text", "confidence", "alternative_1"]
    assert not [cell for row in rows for cell in row if cell[0] in "=+-@\t"]
    assert [Path(row[0]).exists() for row in rows] == [True] * len(names)


def test_pycocotools_loads_the_json(caption):
    paint("val/COCO_val2014_000000000139.jpg"), paint("val/000000000285.jpg", "green")
    Path("truth.json").write_text('{"info": {}, "images": [{"id": 139}, {"id": 285}]}')
    caption("val", "-o", "out.json")
    results = COCO("truth.json").loadRes("out.json")
    assert results.imgToAnns[285][0]["caption"] == "A green thing."
    assert results.imgToAnns[139][0]["confidence"] == 0.9


def test_every_picture_has_an_id_of_its_own(caption):
    for name in ("a/000000000139.jpg", "b/000000000139.jpg", "a/x.jpg", "b/x.jpg", "139.jpg"):
        paint(name)
    caption(".", "-o", "out.json")
    ids = {row["file_name"]: row["image_id"] for row in json.loads(read("out.json"))}
    assert ids["a/000000000139.jpg"] == 139
    assert len(set(ids.values())) == 5


def test_names_are_relative_to_the_file_however_the_folder_is_spelt(caption, monkeypatch):
    paint("photos/trip/a.png"), Path("results").mkdir()
    caption("photos", "-o", "results/out.jsonl")
    assert list(texts("results/out.jsonl")) == ["../photos/trip/a.png"]
    monkeypatch.chdir("results")
    assert not caption(str(Path("../photos").resolve()), "-o", "out.jsonl").seen


@pytest.mark.parametrize("out", [*TABLES, "out.html"])
def test_a_rerun_follows_the_folder_and_otherwise_writes_nothing(caption, out):
    paint("b.png", "blue"), paint("gone.png", "gray"), paint("same.png")
    caption(".", "-o", out)
    os.utime(out, (0, 0))
    assert not caption(".", "-o", out).seen
    assert Path(out).stat().st_mtime == 0

    paint("a.png"), paint("b.png", "green"), os.utime("b.png", (1, 1)), Path("gone.png").unlink()
    assert caption(".", "-o", out).seen == ["a.png", "b.png"]
    caption(".", "-o", f"whole.{out}")
    assert read(out) == read(f"whole.{out}")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--prefix", "sks"], "prefix: was '', now 'sks'"),
        (["--model", "other"], "model: was ['default'], now ['other']"),
        (["--precision", "float32", "--existing", "append"], "precision: was"),
    ],
)
def test_other_settings_are_refused_unless_overwriting(caption, flags, said):
    paint("a.png"), paint("b.png")
    caption(".", "-o", "out.jsonl")
    before = read("out.jsonl")
    result = caption(".", "-o", "out.jsonl", *flags, status=1)
    assert said in result.stderr
    assert (result.seen, read("out.jsonl")) == ([], before)
    caption("a.png", "-o", "out.jsonl", *flags, "--existing", "overwrite")
    assert list(texts("out.jsonl")) == ["a.png"]


@pytest.mark.parametrize("out", [*TABLES, "out.html"])
@pytest.mark.parametrize("existing", ["skip", "append"])
def test_someone_elses_file_is_not_replaced_unasked(caption, out, existing):
    paint("a.png")
    Path(out).write_text("my notes\nand more")
    result = caption(".", "-o", out, "--existing", existing, status=1)
    assert (result.seen, read(out)) == ([], "my notes\nand more")
    assert {path.name for path in Path().iterdir()} == {"a.png", out}
    caption(".", "-o", out, "--existing", "overwrite")
    assert "A red thing." in read(out)


@pytest.mark.parametrize("out", TABLES)
def test_corrections_to_the_file_survive_later_runs(caption, out):
    paint("a.png"), paint("b.png", "blue")
    caption(".", "-o", out)
    edit(out, "A blue thing.", "My sofa")
    paint("c.png", "green")
    assert caption(".", "-o", out, "--min-confidence", "0.5").seen == ["c.png"]
    assert texts(out) == {"a.png": "A red thing.", "b.png": "My sofa", "c.png": "A green thing."}
    for _ in range(2):
        assert not caption(".", "-o", out, "--existing", "append").seen
        assert texts(out)["b.png"] == "My sofa, A blue thing."


def test_a_table_that_a_spreadsheet_saved_is_still_continued(caption):
    paint("a.png"), paint("b.png")
    caption("a.png", "-o", "out.csv")
    Path("out.csv").write_bytes(
        b"\xef\xbb\xbfFile Name;TEXT;confidence\r\na.png;My, sofa;0,9\r\n;;"
    )
    caption(".", "-o", "out.csv")
    assert texts("out.csv") == {"a.png": "My, sofa", "b.png": "A red thing."}


def test_appending_to_someones_table_keeps_its_other_rows_and_columns(caption):
    paint("a.png"), paint("b.png")
    Path("out.csv").write_text("file_name,text,offset\na.png,sks,-1\n\nfar.png,away,007\n")
    caption(".", "-o", "out.csv", "--existing", "append")
    assert read("out.csv").splitlines() == [
        "file_name,text,offset,confidence",
        'a.png,"sks, A red thing.",-1,0.9',
        "b.png,A red thing.,,0.9",
        "far.png,away,007,",
    ]


def test_a_deleted_file_is_made_again_from_the_journal_or_with_new_settings(caption):
    paint("a.png"), paint("b.png")
    caption(".", "-o", "out.jsonl")
    Path("out.jsonl").unlink()
    assert not caption("a.png", "-o", "out.jsonl").seen
    assert texts("out.jsonl") == {"a.png": "A red thing."}
    Path("out.jsonl").unlink()
    caption("a.png", "-o", "out.jsonl", "--plain")
    assert texts("out.jsonl") == {"a.png": "a red thing"}


def test_the_minimum_confidence_changes_without_captioning_again(caption):
    paint("a.png"), paint("b.png", "blue")
    caption(".", "-o", "out.jsonl", "--min-confidence", "0.5")
    assert list(texts("out.jsonl")) == ["a.png"]
    assert not caption(".", "-o", "out.jsonl").seen
    assert list(texts("out.jsonl")) == ["a.png", "b.png"]
    result = caption(".", "-o", "out.jsonl", "--min-confidence", "0.5")
    assert "no longer lists 1 picture below" in result.stderr


def test_a_second_run_on_one_file_is_refused(caption):
    paint("a.png")
    with closing(Journal(journal_path(Path("out.csv")), is_held=True)):
        assert "Another run" in caption(".", "-o", "out.csv", status=1).stderr


def test_a_damaged_journal_is_named(caption):
    paint("a.png")
    Path(".out.csv.journal").write_text("junk" * 100)
    assert "Delete it" in caption(".", "-o", "out.csv", status=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_name_that_is_not_utf8_gets_a_sidecar_and_spoils_no_table(caption):
    paint("a.png"), paint("caf\udce9.png")
    result = caption(".", "-o", "out.json", "--sidecar", "txt", status=1)
    assert "not UTF-8" in result.stderr
    assert list(texts("out.json")) == ["a.png"]
    assert read("caf\udce9.txt") == "A red thing.\n"


@pytest.mark.parametrize("name", ["out.json", "out.jsonl"])
def test_json_is_read_back_as_python_saves_it_and_a_fault_is_named_by_its_line(caption, name):
    paint("a.png"), paint("b.png", "blue")
    caption(".", "-o", name)
    first, second = rows(name)
    first[list(first)[-2]] = "Mine"
    Path(name).write_text(json.dumps([first | {"note": float("nan")}, second]))
    paint("c.png")
    caption(".", "-o", name)
    assert list(texts(name).values()) == ["Mine", "A blue thing.", "A red thing."]
    assert "NaN" not in read(name)
    edit(name, "blue", '"blue')
    assert f"line {2 + (name == 'out.json')}," in caption(".", "-o", name, status=1).stderr


@pytest.mark.parametrize("written", ["set\\é.png", "set/e\u0301.png"])
def test_a_row_names_its_picture_as_another_system_spells_it(caption, written):
    paint("set/é.png")
    Path("out.csv").write_text(f"file_name,text\n{written},Mine\n", encoding="utf-8")
    assert not caption(".", "-o", "out.csv", "--existing", "keep").seen
    assert list(texts("out.csv").values()) == ["Mine"]
