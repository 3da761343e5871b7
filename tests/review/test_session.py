"""What a review does to the files, beside other programs and runs."""

import os
import shutil
from pathlib import Path

import pytest

from captioner.errors import CaptionerError
from captioner.labels.label import Shown
from captioner.labels.ownership import machine_labelled
from captioner.labels.table_formats import TableWriter
from captioner.outputs import gallery
from captioner.review.listing import Filter
from captioner.review.replacing import Replacement
from tests.labels.people import TABLES, flags, rows, shown, write
from tests.labels.test_stored_by_0_3 import STORED
from tests.outputs.fake_captioner import FakeCaptioner, paint, read

PICTURES = A, B, C = ["a.png", "b.png", "c.png"]
RED, GREEN, BLUE = "A red thing.", "A green thing.", "A blue thing."


@pytest.fixture(autouse=True)
def pictures(caption):
    paint(A), paint(B, "green"), paint(C, "blue")


def place(name):
    return {"output" if "." in name else "sidecar": name}


def states(review):
    return [review.listing.row(number)["state"] for number in range(len(review.pictures))]


@pytest.mark.parametrize("where", ["c.csv", "txt", "xmp"])
def test_train_and_caption_run_while_it_is_open(caption, session, where):
    caption(".", *flags(where))
    review = session(**place(where))
    review.approve({0: [RED]})
    assert machine_labelled(Path(where if "." in where else ""), PICTURES) == {B, C}
    caption(".", *flags(where), "--existing", "renew", "--model", "other")
    assert "A green object." in review.approve({1: [GREEN]}).refused[1]
    assert states(review) == ["approved", "unchecked", "doubtful"]
    review.set_text(2, "Mine", ["A blue object."])
    assert shown(where) == {A: RED, B: "A green object.", C: "Mine"}


@pytest.mark.parametrize("where", ["c.csv", "txt", "xmp"])
def test_a_caption_below_the_minimum_confidence_is_written_only_once_approved(
    caption, session, where
):
    caption(".", *flags(where), "--min-confidence", "0.3")
    review = session(**place(where))
    review.refresh()
    assert review.listing.row(2)["isWithheld"]
    assert C not in shown(where)
    review.approve({2: [BLUE]})
    assert shown(where)[C] == BLUE
    review.undo()
    assert not shown(where).get(C)


@pytest.mark.parametrize("style", [[], ["--keywords-only"]])
def test_approving_leaves_a_text_sidecar_as_it_is(caption, session, style):
    options = ["--sidecar", "txt", "--keywords", "2", "--prefix", "sks,", *style]
    caption(".", *options)
    before, review = read("a.txt"), session(sidecar="txt")
    assert review.approve({0: [review.listing.row(0)["text"]]}).changed == [0]
    caption(".", *options, "--existing", "renew", "--model", "other")
    assert read("a.txt") == before
    review.change_keywords(0, ["barn"], ["square"])
    assert read("a.txt") == before.replace("square", "barn")


@pytest.mark.parametrize("out", ["table.csv", "gallery.html"])
def test_what_version_0_3_left_out_stays_out(session, out):
    shutil.copytree(STORED.with_name("withheld-0.3.0"), ".", dirs_exist_ok=True)
    for picture in PICTURES:
        os.utime(picture, (1700000000, 1700000000))
    review = session(output=out)
    review.set_text(0, "Mine", [RED])
    assert shown(out) == {A: "Mine", B: GREEN}
    assert review.listing.row(2)["isWithheld"]
    review.approve({2: [BLUE]})
    assert shown(out)[C] == BLUE


@pytest.mark.parametrize("kind", ["txt", "xmp"])
@pytest.mark.parametrize("existing", ["renew", "overwrite"])
def test_what_is_approved_during_a_run_stays(caption, session, kind, existing):
    def approve(picture):
        if picture.name == B:  # the run has done one of these, and has yet to reach the other
            assert review.approve({0: ["A red object."], 2: [BLUE]}).changed == [0, 2]

    caption(".", "--sidecar", kind)
    review = session(sidecar=kind)
    FakeCaptioner.before_each = approve
    caption(".", "--sidecar", kind, "--existing", existing, "--model", "other")
    assert shown(kind) == {A: "A red object.", B: "A green object.", C: BLUE}
    assert machine_labelled(Path(), PICTURES) == {B}
    FakeCaptioner.before_each = None
    caption(".", "--sidecar", kind, "--existing", "overwrite", "--model", "other")
    assert machine_labelled(Path(), PICTURES) == {A, B, C}


@pytest.mark.parametrize("where", ["c.csv", "txt"])
@pytest.mark.parametrize("is_refreshed", [False, True])
def test_a_large_set_is_listed_before_its_files_are_checked_but_not_edited(
    caption, session, where, is_refreshed, monkeypatch
):
    monkeypatch.setattr("captioner.review.session._MANY", 3)
    caption(".", *flags(where))
    write(where, A, "Theirs")
    review = session(**place(where))
    assert states(review) == ["unchecked", "unchecked", "doubtful"]
    if is_refreshed:
        review.refresh()
    else:
        assert list(review.approve({0: [RED], 1: [GREEN]}).refused) == [0]
    assert states(review)[0] == "written"
    assert shown(where)[A] == "Theirs"


def test_keywords_that_a_person_took_out_of_a_sidecar_do_not_come_back(caption, session):
    caption(".", "--sidecar", "txt", "--keywords", "2")
    write("txt", A, "Mine")
    review = session(sidecar="txt")
    assert review.listing.row(0)["keywords"] == ()
    review.set_text(0, "Still mine", ["Mine"])
    review.change_keywords(0, ["barn"], [])
    assert read("a.txt") == "Still mine, barn\n"


@pytest.mark.parametrize("table", TABLES)
def test_an_edit_makes_only_its_own_line_and_the_file_is_as_if_written_whole(
    caption, session, table, monkeypatch
):
    caption(B, C, "-o", table, "--keywords", "1")
    review, made, line = session(output=table), [], TableWriter.line
    review.set_text(1, "First", [GREEN])
    monkeypatch.setattr(TableWriter, "line", lambda *x: made.append(x[1]) or line(*x))
    review.set_text(0, 'New,\n"row"', [""])
    review.change_keywords(2, ["sky"], [])
    assert [record["file_name"] for record in made] == [A, C]
    assert list(shown(table).items()) == [(A, 'New,\n"row"'), (B, "First"), (C, BLUE)]
    edited = rows(table)
    Path(table).unlink()
    session(output=table)
    assert rows(table) == edited
    review.undo(), review.undo()
    assert list(shown(table)) == [B, C]


def test_an_edit_rewrites_only_its_page_of_a_gallery(caption, session, monkeypatch):
    monkeypatch.setattr(gallery, "TILES_A_PAGE", 1)
    caption(".", "-o", "g.html")
    review = session(output="g.html")
    review.set_text(0, "First", [RED])
    untouched = Path("g.pages/2.html").stat().st_ino
    review.set_text(2, "Mine", [BLUE])
    assert (shown("g.html"), shown("g.pages/3.html")) == ({A: "First"}, {C: "Mine"})
    assert Path("g.pages/2.html").stat().st_ino == untouched


@pytest.mark.parametrize("last", ["Total;;=SUM(C2:C3)", ";Total;2", "```"])
def test_a_table_from_elsewhere_is_not_changed_by_a_look_and_keeps_its_last_line(session, last):
    table = f"file_name;text;stars\nb.png;Two;1\na.png;One;1\n{last}\n"
    Path("t.csv").write_text(table)
    review = session(output="t.csv")
    review.refresh()
    assert read("t.csv") == table
    assert states(review) == ["written", "written", "empty"]
    review.set_text(2, "Three", [""])
    assert read("t.csv").splitlines()[1:] == ["a.png;One;1", "b.png;Two;1", "c.png;Three;", last]


def test_a_table_that_is_broken_meanwhile_is_never_overwritten(caption, session):
    caption(".", "-o", "c.json")
    review, good = session(output="c.json"), read("c.json")
    Path("c.json").write_text(broken := good.replace(GREEN, 'My "own'))
    for _ in range(2):
        with pytest.raises(CaptionerError, match="left as it is"):
            review.set_text(0, "Mine", [RED])
    assert read("c.json") == broken
    Path("c.json").write_text(good.replace(GREEN, "My own"))
    review.set_text(0, "Mine", [RED])
    assert shown("c.json") == {A: "Mine", B: "My own", C: BLUE}


def test_an_edit_that_one_output_cannot_take_is_made_in_none(caption, session):
    caption(".", *flags("c.csv", "txt"))
    review = session(output="c.csv", sidecar="txt")
    Path("a.txt").write_bytes(b"caf\xe9")
    assert "not UTF-8" in review.set_text(0, "Mine", [RED]).refused[0]
    assert (shown("c.csv")[A], states(review)[0]) == (RED, "problem")
    write("txt", A, "Mended")
    review.refresh()
    assert (shown("c.csv")[A], states(review)[0]) == ("Mended", "written")


def test_replacing_and_undoing_pass_over_what_was_changed_meanwhile(caption, session):
    caption(".", "-o", "c.csv", "--keywords", "2")
    review = session(output="c.csv")
    ticket, _ = review.preview(Replacement("thing", "tile"), Filter())
    write("c.csv", A, "Their thing")
    assert list(review.replace(ticket).refused) == [0]
    write("c.csv", B, "Their tile")
    assert list(review.undo().refused) == [1]
    assert shown("c.csv") == {A: "Their thing", B: "Their tile", C: BLUE}
    newer, _ = review.preview(Replacement("square", "Blue"), Filter())
    with pytest.raises(CaptionerError, match="out of date"):
        review.replace(ticket)
    review.replace(newer)
    assert [row["keywords"] for row in rows("c.csv")] == ["Blue, red", "Blue, green", "blue"]
    assert states(review)[2] == "doubtful"


def test_a_change_that_the_table_could_not_take_is_written_later(caption, session, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, os.strerror(13))

    caption(".", "-o", "c.csv")
    review = session(output="c.csv")
    with monkeypatch.context() as locked:
        locked.setattr(Path, "replace", refuse)
        with pytest.raises(CaptionerError, match="journal alone"):
            review.set_text(0, "Mine", [RED])
    review.refresh()
    assert shown("c.csv")[A] == "Mine"


@pytest.mark.parametrize(
    ("replacement", "before", "after"),
    [
        (Replacement("man", "sks"), "A man and a woman.", "A sks and a woman."),
        (Replacement("man", "x", whole_words=False), "A woman", "A wox"),
        (Replacement("a dog", "the corgi"), "A dog by a dog.", "The corgi by the corgi."),
        (Replacement("a", "x", match_case=True), "A dog by a door", "A dog by x door"),
        (Replacement("(x.", r"\1"), "a (x. (xy", r"a \1 (xy"),
        (Replacement("big", ""), "big, a big dog, big, close, big", "a dog, close"),
        (Replacement("dog", ""), "dog", "dog"),
        (Replacement("कम", "x"), "कमी कम।", "कमी x।"),
        (Replacement("猫", "犬"), "黒い猫です", "黒い犬です"),
    ],
)
def test_what_a_replacement_does(replacement, before, after):
    assert replacement.applied(Shown(before)).text == after
