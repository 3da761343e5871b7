import os
from pathlib import Path

import pytest

from captioner.data.xmp import Texts
from tests.labels.people import read_sidecar, with_texts
from tests.outputs import fake_captioner
from tests.outputs.fake_captioner import FakeCaptioner, paint, read

caption = fake_captioner.caption


@pytest.mark.parametrize("kind", ["txt", "caption"])
def test_typed_text_is_untouched_and_its_picture_is_not_decoded(caption, kind):
    paint("a.jpg"), paint("b.jpg"), paint("c.jpg")
    Path(f"a.{kind}").write_bytes(b"caf\xe9, typed\r\n")
    Path(f"c.{kind}").write_bytes(b"\xef\xbb\xbf \r\n")
    result = caption(".", "--sidecar", kind, "--plain", "--prefix", "sks,")
    assert result.seen == ["b.jpg", "c.jpg"]
    assert result.output == "2 done, 1 skipped, 0 failed.\n"
    assert Path(f"a.{kind}").read_bytes() == b"caf\xe9, typed\r\n"
    assert read(f"b.{kind}") == read(f"c.{kind}") == "sks, a red thing\n"
    assert not caption(".", "--sidecar", kind).seen


@pytest.mark.parametrize(
    ("old", "existing", "line"),
    [
        ("\ufeffsks\r\n", "append", "sks, A red thing."),
        ("sks,", "append", "sks, A red thing."),
        ("sks", "prepend", "A red thing. sks"),
        ("sks", "overwrite", "A red thing."),
        ("", "append", "A red thing."),
    ],
)
def test_old_text_and_the_caption_make_one_line_once(caption, old, existing, line):
    paint("a.jpg")
    Path("a.txt").write_bytes(old.encode())
    for run in range(3):
        if run == 2:
            os.utime("a.txt", (0, 0))  # so that only the text shows what was done
        caption(".", "--sidecar", "txt", "--existing", existing)
        assert read("a.txt") == f"{line}\n"


def test_text_in_another_encoding_is_not_appended_to(caption):
    paint("a.jpg")
    Path("a.txt").write_bytes(b"caf\xe9")
    result = caption(".", "--sidecar", "txt", "--existing", "append", status=1)
    assert "a.txt is not UTF-8" in result.stderr
    assert Path("a.txt").read_bytes() == b"caf\xe9"


def test_text_typed_during_the_run_is_kept(caption):
    paint("a.jpg")
    FakeCaptioner.before_each = lambda _: Path("a.txt").write_text("mine")
    caption(".", "--sidecar", "txt")
    assert read("a.txt") == "mine"


def test_pictures_that_would_share_a_sidecar_are_named_first(caption):
    paint("0.jpg"), paint("a.jpg"), paint("a.png"), paint("other/a.jpg")
    result = caption(".", "--sidecar", "txt", "--existing", "overwrite", status=1)
    assert result.stderr.startswith("a.jpg: it would share a.txt with a.png")
    assert "a.png: it would share a.txt with a.jpg" in result.stderr
    assert result.seen == ["0.jpg", "other/a.jpg"]
    assert not Path("a.txt").exists()


def test_stems_that_differ_in_case_clash_only_where_the_file_system_says_so(caption):
    paint("A.jpg"), paint("a.png")
    are_one = Path("a.jpg").exists()
    assert len(caption(".", "--sidecar", "txt", status=int(are_one)).seen) == 2 * (not are_one)


def test_a_folder_that_cannot_be_written_is_named_before_its_pictures_are_read(
    caption, monkeypatch
):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    paint("card/a.jpg")
    monkeypatch.setattr(Path, "touch", refuse)
    result = caption("card", "--sidecar", "txt", status=1)
    assert "Cannot write in card: Permission denied" in result.stderr
    assert not result.seen


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_a_linked_private_sidecar_stays_so(caption):
    paint("a.jpg")
    Path("real").write_text("sks")
    Path("real").chmod(0o600)
    Path("a.txt").symlink_to("real")
    caption(".", "--sidecar", "txt", "--existing", "append")
    assert read("real") == "sks, A red thing.\n"
    assert Path("real").stat().st_mode & 0o777 == 0o600


def test_an_unsure_picture_gets_no_sidecar_and_is_not_tried_again(caption):
    paint("a.jpg"), paint("b.jpg", "blue")
    result = caption(".", "--sidecar", "txt", "--min-confidence", "0.5")
    assert "b.jpg: left out" in result.stderr
    assert "1 done, 0 skipped, 0 failed, 1 below" in result.stderr
    assert not Path("b.txt").exists()
    assert not caption(".", "--sidecar", "txt", "--min-confidence", "0.5").seen
    assert not caption(".", "--sidecar", "txt").seen
    assert read("b.txt") == "A blue thing.\n"


def test_for_xmp_existing_means_a_description(caption):
    mine = with_texts(b"", Texts("Mine"))
    paint("inside.jpg", xmp=mine)
    sidecars = {
        "beside": mine,
        "edits": with_texts(b"", Texts()).replace(b"</rdf:RDF>", b"<!-- edits --></rdf:RDF>"),
        "alt": with_texts(b"", Texts(alt_text="My alt text")),
        "broken": mine[:200],
    }
    for name, content in sidecars.items():
        paint(f"{name}.jpg")
        Path(f"{name}.jpg.xmp").write_bytes(content)
    pictures = {path: path.read_bytes() for path in Path().glob("*.jpg")}

    result = caption(".", "--sidecar", "xmp", status=1)
    assert result.seen == ["alt.jpg", "edits.jpg"]
    assert "broken.jpg.xmp: not well-formed" in result.stderr
    assert read_sidecar("alt.jpg.xmp") == Texts("A red thing.", "My alt text")
    assert read_sidecar("edits.jpg.xmp") == Texts("A red thing.", "A red thing.")
    assert "<!-- edits -->" in read("edits.jpg.xmp")
    assert Path("beside.jpg.xmp").read_bytes() == mine

    caption(".", "--sidecar", "xmp", "--existing", "append", status=1)
    assert read_sidecar("inside.jpg.xmp").description == "Mine, A red thing."
    assert Path("broken.jpg.xmp").read_bytes() == mine[:200]
    assert pictures == {path: path.read_bytes() for path in pictures}
