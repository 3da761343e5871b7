"""Keywords, the kind of picture, and the list of unsure pictures, in every output."""

import json
from pathlib import Path

import pytest

from captioner.data.annotations import read_annotations
from captioner.data.xmp import Packet, open_sidecar
from tests.labels.people import TABLES, change, flags, rows, shown, write
from tests.outputs import fake_captioner
from tests.outputs.fake_captioner import paint, read

caption = fake_captioner.caption
TWO = ["--keywords", "2"]


def test_they_are_printed(caption):
    paint("a.png", "black")
    assert caption(".", *TWO).stdout == "a.png\tA black thing.\tblack, square\n"
    [record] = json.loads(caption(".", *TWO, "--json").stdout)
    assert (record["kind"], record["keywords"]) == ("drawing", ["black", "square"])


@pytest.mark.parametrize("table", TABLES)
def test_they_are_in_the_tables(caption, table):
    paint("a.png", "black")
    caption(".", "-o", table, *TWO)
    [row] = rows(table)
    assert row["kind"] == "drawing"
    assert row["keywords"] == (["black", "square"] if "json" in table else "black, square")
    assert read_annotations(table)[0].captions == ("A black thing.",)


@pytest.mark.parametrize(
    ("more", "line"),
    [([], "sks, A red thing, red, square"), (["--keywords-only"], "sks, red, square")],
)
def test_a_text_sidecar_has_them_as_tags(caption, more, line):
    paint("a.png"), paint("b.png"), write("txt", "b.png", "Mine")
    assert caption(".", "--sidecar", "txt", *TWO, "--prefix", "sks,", *more).seen == ["a.png"]
    assert shown("txt") == {"a.png": line, "b.png": "Mine"}
    paint("a.png", "blue")
    caption(".", "--sidecar", "txt", *TWO, "--prefix", "sks,", *more)
    assert read("a.txt") == line.replace("red", "blue") + "\n"


def test_a_persons_keywords_stand_beside_the_machines_and_outlast_them(caption):
    paint("a.png")
    packet = Packet()
    packet.set_keywords(["Smith, Jo"]), packet.set_text("dc:description", "Mine")
    Path("a.png.xmp").write_bytes(packet.encoded())
    command = [".", *flags("c.csv", "xmp"), *TWO]
    caption(*command)
    assert open_sidecar("a.png.xmp").keywords == ("Smith, Jo", "red", "square")
    change("c.csv", "a.png", keywords='"Smith, Jo", red, sofa')
    paint("a.png", "blue")
    caption(*command)
    assert open_sidecar("a.png.xmp").keywords == ("Smith, Jo", "sofa", "blue")
    assert rows("c.csv")[0]["keywords"] == '"Smith, Jo", sofa, blue'
    assert shown("c.csv") == shown("xmp") == {"a.png": "Mine"}
    assert not caption(*command).seen


@pytest.mark.parametrize("table", TABLES)
def test_unsure_pictures_are_listed_for_a_person_to_fill_in(caption, table):
    paint("a.png"), paint("b.png", "blue")
    command = [".", *flags(table, "txt"), "--min-confidence", "0.5", "--list-unsure"]
    printed = json.loads(caption(*command, "--json").stdout)
    assert printed[1]["suggestion"] == rows(table)[1]["suggestion"] == "A blue thing."
    assert shown(table) == {"a.png": "A red thing.", "b.png": ""}
    assert not Path("b.txt").exists()
    write(table, "b.png", "Mine")
    assert not caption(*command).seen
    assert shown(table) == shown("txt") == {"a.png": "A red thing.", "b.png": "Mine"}
