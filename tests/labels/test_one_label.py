"""A person's text shows in every output, follows its picture, and is never lost."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from captioner.data.annotations import read_annotations
from captioner.errors import CaptionerError
from captioner.labels import table_formats
from captioner.outputs.search_results import Result, check_sheet, write_sheet
from tests.labels.people import TABLES, change, flags, rows, save, shown, sidecar, write
from tests.outputs import fake_captioner
from tests.outputs.fake_captioner import FakeCaptioner, paint, read

caption = fake_captioner.caption
RED, GREEN, BLUE = (f"A {colour} thing." for colour in ("red", "green", "blue"))
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs links or signals")


@pytest.fixture(autouse=True)
def pictures(caption):
    paint("p/a.png"), paint("p/b.png", "green")


def interrupt_at(name):
    def stop(picture):
        if picture.name == name:
            raise KeyboardInterrupt

    FakeCaptioner.before_each = stop


@pytest.mark.parametrize(
    ("first", "second"),
    [("c.csv", "txt"), ("c.json", "xmp"), ("txt", "g.html"), ("txt", "m.jsonl"), ("xmp", "c.tsv")],
)
def test_a_correction_shows_in_every_output_named(caption, first, second):
    caption("p", *flags(first))
    for text in ("Mine", "Mine, but better"):
        write(first, "p/a.png", text)
        assert not caption("p", *flags(first, second)).seen
        assert shown(first) == shown(second) == {"p/a.png": text, "p/b.png": GREEN}


@pytest.mark.parametrize("kind", ["txt", "xmp"])
def test_two_texts_by_a_person_are_both_left_and_named(caption, kind):
    both = flags("c.csv", kind)
    caption("p", *both)
    write("c.csv", "p/a.png", "One"), write(kind, "p/a.png", "Two")
    for _ in range(2):
        said = caption("p", *both).stderr
        assert all(word in said for word in ("p/a.png: two texts", "c.csv 'One'", "'Two'"))
        assert (shown("c.csv")["p/a.png"], shown(kind)["p/a.png"]) == ("One", "Two")
    write("c.csv", "p/a.png", "")
    assert "two texts" not in caption("p", *both).stderr
    assert shown("c.csv")["p/a.png"] == "Two"


@pytest.mark.parametrize(
    "lose", [Path.unlink, lambda x: x.write_text(""), lambda x: save(x.name, [])]
)
@pytest.mark.parametrize("settings", [[], ["--existing", "renew", "--plain"]])
def test_a_lost_file_comes_back_with_its_corrections(caption, lose, settings):
    caption("p", "-o", "c.csv")
    write("c.csv", "p/a.png", "Mine")
    caption("p", "-o", "c.csv")
    lose(Path("c.csv"))
    caption("p", "-o", "c.csv", *settings)
    assert shown("c.csv") == {"p/a.png": "Mine", "p/b.png": "a green thing" if settings else GREEN}


def test_an_edit_saved_while_the_file_is_being_written_is_kept(caption, monkeypatch):
    caption("p/a.png", "-o", "c.csv")
    write_table = table_formats.TableWriter.write

    def write_and_edit(*arguments):
        write_table(*arguments)
        write("c.csv", "p/a.png", "Mine")
        monkeypatch.setattr(table_formats.TableWriter, "write", write_table)

    monkeypatch.setattr(table_formats.TableWriter, "write", write_and_edit)
    caption("p", *flags("c.csv", "txt"))
    assert shown("c.csv") == shown("txt") == {"p/a.png": "Mine", "p/b.png": GREEN}


def test_an_edit_during_a_run_freezes_no_other_row(caption):
    caption("p", "-o", "c.csv")
    paint("p/b.png", "blue")
    FakeCaptioner.after_each = lambda _: write("c.csv", "p/a.png", "Mine")
    caption("p", "-o", "c.csv")
    assert shown("c.csv") == {"p/a.png": "Mine", "p/b.png": BLUE}


def test_saving_what_was_opened_before_a_run_undoes_nothing(caption):
    caption("p", *flags("c.csv", "txt"))
    opened = rows("c.csv")
    write("txt", "p/a.png", "Mine"), paint("p/b.png", "blue")
    caption("p", *flags("c.csv", "txt"))
    save("c.csv", opened)
    caption("p", *flags("c.csv", "txt"))
    assert shown("c.csv") == shown("txt") == {"p/a.png": "Mine", "p/b.png": BLUE}


@pytest.mark.parametrize("place", [*TABLES, "txt", "xmp"])
def test_labels_follow_a_renamed_folder_and_swapped_pictures(caption, place):
    caption("p", *flags(place))
    write(place, "p/a.png", "Mine")
    Path("p").rename("q")
    assert not caption("q", *flags(place)).seen
    assert shown(place) == {"q/a.png": "Mine", "q/b.png": GREEN}
    for old, new in ("ax", "ba", "xb"):
        Path(f"q/{old}.png").rename(f"q/{new}.png")
    assert not caption("q", *flags(place)).seen
    assert shown(place) == {"q/a.png": GREEN, "q/b.png": "Mine"}


@pytest.mark.parametrize("kind", ["txt", "xmp"])
@pytest.mark.parametrize("with_sidecars", [False, True])
def test_a_moved_pictures_label_is_still_the_machines_or_a_persons(caption, kind, with_sidecars):
    paint("p/stays.png", "gray"), Path("p/q").mkdir()
    caption("p", *flags(kind))
    write(kind, "p/a.png", "Mine")
    for name in ("a.png", "b.png"):
        Path(f"p/{name}").rename(f"p/q/{name}")
        if with_sidecars:
            sidecar(kind, f"p/{name}").rename(sidecar(kind, f"p/q/{name}"))
    assert not caption("p", *flags(kind)).seen
    caption("p/q", *flags(kind), "--existing", "renew", "--model", "other")
    assert [shown(kind)[f"p/q/{x}.png"] for x in "ab"] == ["Mine", "A green object."]


def test_a_spreadsheets_save_freezes_nothing_and_its_form_survives(caption):
    paint("p/gone.png", "gray")
    caption("p", "-o", "c.csv")
    save("c.csv", [x | {"caption": "=1+1", "Seen by": "Al"} for x in rows("c.csv")], as_excel=True)
    paint("p/b.png", "blue"), Path("p/gone.png").unlink()
    assert caption("p", "-o", "c.csv").seen == ["p/b.png"]
    assert Path("c.csv").read_bytes().decode() == (
        "\ufefffile_name;text;confidence;caption;Seen by\r\n"
        f"p/a.png;{RED};0,9;=1+1;Al\r\np/b.png;{BLUE};0,2;=1+1;Al\r\n"
    )


def test_a_copy_needs_no_captioning_and_old_rows_outlast_an_interruption(caption, monkeypatch):
    paint("p/c.png", "gray")
    caption("p", "-o", "p/c.csv")
    shutil.copytree("p", "copy", copy_function=shutil.copyfile)
    monkeypatch.chdir("copy")
    assert not caption(".", "-o", "c.csv").seen
    paint("a.png", "blue"), paint("b.png", "white")
    interrupt_at("b.png")
    caption(".", "-o", "c.csv", status=1)
    assert shown("c.csv") == {"a.png": BLUE, "b.png": GREEN, "c.png": "A gray thing."}


@pytest.mark.parametrize("place", ["c.csv", "txt", "xmp"])
def test_a_picture_replaced_after_its_decoding_is_captioned_again(caption, place):
    def replace_once(picture):
        FakeCaptioner.after_each = None
        paint(picture, "blue")

    FakeCaptioner.after_each = replace_once
    caption("p", *flags(place))
    assert shown(place) == {"p/a.png": BLUE, "p/b.png": GREEN}


@pytest.mark.parametrize("place", ["c.csv", "txt", "xmp"])
def test_a_replacement_that_gets_no_caption_loses_the_old_one(caption, place):
    caption("p", *flags(place))
    Path("p/a.png").write_text("damaged"), paint("p/b.png", "blue")
    caption("p", *flags(place), "--min-confidence", "0.5", status=1)
    assert not any(shown(place).values())


@pytest.mark.parametrize("place", ["c.csv", "txt", "xmp"])
def test_renewing_changes_affixes_without_the_model_and_models_without_edits(caption, place):
    caption("p", *flags(place), "--prefix", "sks,")
    write(place, "p/a.png", "sks, my sofa")
    renew = ["p", *flags(place), "--existing", "renew", "--prefix", "ohwx,", "--suffix", "(v2)"]
    for _ in range(2):
        assert not caption(*renew).seen
        assert shown(place) == {"p/a.png": "ohwx, my sofa(v2)", "p/b.png": f"ohwx, {GREEN}(v2)"}
    assert caption(*renew, "--model", "other").seen == ["p/b.png"]
    assert shown(place) == {"p/a.png": "ohwx, my sofa(v2)", "p/b.png": "ohwx, A green object.(v2)"}
    assert not caption(*renew, "--model", "other").seen


def test_other_settings_can_go_on_beside_the_old_captions(caption):
    caption("p/a.png", "-o", "c.csv")
    said = caption("p", "-o", "c.csv", "--plain", status=1).stderr
    assert "--existing renew" in said
    caption("p", "-o", "c.csv", "--plain", "--existing", "keep")
    assert shown("c.csv") == {"p/a.png": RED, "p/b.png": "a green thing"}
    assert "other settings: 1" in caption("p", "-o", "c.csv", "--plain").stderr


def test_a_table_without_a_journal_is_adopted_as_it_is(caption):
    theirs = "My photos\nImage;Description;;Note\np/a.png;Mine;1;007\n"
    Path("c.csv").write_text(theirs)
    assert "--existing keep" in caption("p", "-o", "c.csv", status=1).stderr
    assert caption("p", "-o", "c.csv", "--existing", "keep").seen == ["p/b.png"]
    assert read("c.csv") == (
        "My photos\nImage;Description;;Note;confidence\n"
        f"p/a.png;Mine;1;007;\np/b.png;{GREEN};;;0.6\n"
    )
    assert not caption("p", "-o", "c.csv").seen


@pytest.mark.parametrize(
    ("existing", "lines"),
    [("append", f"sks, fur\nsks looks\n{RED}\n"), ("prepend", f"{RED}\nsks, fur\nsks looks\n")],
)
def test_joining_keeps_a_persons_lines_and_the_caption_stays_the_machines(caption, existing, lines):
    Path("p/a.txt").write_text("sks, fur\nsks looks\n")
    caption("p", "--sidecar", "txt", "--existing", existing)
    assert read("p/a.txt") == lines
    paint("p/a.png", "blue")
    caption("p", "--sidecar", "txt")
    assert read("p/a.txt") == lines.replace("red", "blue")


@pytest.mark.parametrize("name", ["a.caption", "a.TXT", "A.txt", "a.png.txt"])
def test_no_new_sidecar_hides_a_persons_from_training(caption, name):
    Path("p", name).write_text("Mine")
    assert caption("p", "--sidecar", "txt").seen == ["p/b.png"]
    assert read_annotations("p")[0].captions == ("Mine",)
    assert "a.txt" not in {path.name for path in Path("p").iterdir()}


def test_the_machines_own_caption_file_is_not_in_the_way_of_a_text_file(caption):
    caption("p", "--sidecar", "caption")
    caption("p", "--sidecar", "txt", "--plain")
    assert read("p/a.txt") == "a red thing\n"


@posix_only
def test_a_dangling_link_is_named_and_left(caption):
    Path("p/a.txt").symlink_to("unplugged/a.txt")
    result = caption("p", "--sidecar", "txt", status=1)
    assert "p/a.txt is a link" in result.stderr
    assert (result.seen, Path("p/a.txt").is_symlink()) == (["p/b.png"], True)


def test_a_search_replaces_its_own_sheet_but_no_gallery_of_captions(caption):
    caption("p", "-o", "g.html")
    with pytest.raises(CaptionerError, match="not the result of a search"):
        check_sheet(Path("g.html"))
    write_sheet(Path("s.html"), [Result(Path("p/a.png"), None, 0.2)], "red")
    check_sheet(Path("s.html"))


@posix_only
def test_what_a_killed_run_was_writing_is_cleared_away(caption):
    script = """import os, pathlib, captioner.files as f
with f.atomic_path(pathlib.Path("p/a.txt")) as a, f.atomic_path(pathlib.Path("c.csv")) as b:
    a.touch(), b.touch(), os.kill(os.getpid(), 9)"""
    subprocess.run([sys.executable, "-c", script])
    others = {Path("p/film.part"), Path(f"p/.{os.getpid()}-0123456789ab.part")}
    assert len(list(Path().rglob("*.part"))) == 2
    for path in others:
        path.touch()
    caption("p", *flags("c.csv", "txt"))
    assert set(Path().rglob("*.part")) == others


def test_a_persons_own_image_id_stays(caption):
    caption("p", "-o", "c.json")
    change("c.json", "p/a.png", image_id=7)
    paint("p/a.png", "blue")
    caption("p", "-o", "c.json")
    assert rows("c.json")[0] == dict(image_id=7, file_name="p/a.png", caption=BLUE, confidence=0.2)  # noqa: C408


def test_a_sidecar_that_moves_with_the_wrong_picture_costs_no_text(caption):
    write("txt", "p/a.png", "One"), write("txt", "p/b.png", "Two")
    caption("p", "--sidecar", "txt")
    for old, new in (("a.png", "c.png"), ("b.png", "a.png"), ("b.txt", "c.txt")):
        Path("p", old).rename(Path("p", new))
    caption("p", "--sidecar", "txt")
    assert shown("txt") == {"p/a.png": "One", "p/c.png": "Two"}
