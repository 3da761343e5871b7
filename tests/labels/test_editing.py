"""Changing labels through the code, and asking whose they are."""

from pathlib import Path

import pytest

from captioner.labels.label_set import open_labels
from captioner.labels.ownership import machine_labelled
from captioner.labels.view import EditedMeanwhile
from captioner.review.edits import approve, change_keywords, restore, set_text
from tests.labels.people import flags, rows, shown, write
from tests.outputs import fake_captioner
from tests.outputs.fake_captioner import paint

caption = fake_captioner.caption
PICTURES = A, B, C = ["a.png", "b.png", "c.png"]


@pytest.fixture(params=["txt", "xmp"])
def kind(request, caption):
    paint(A), paint(B, "green"), paint(C, "blue")
    caption(".", *flags("c.csv", request.param))
    return request.param


def test_each_change_is_in_every_file_at_once_and_can_be_undone(kind):
    with open_labels(PICTURES, output=Path("c.csv"), sidecar=kind) as labels:
        before = set_text(labels, A, "Mine", ["A red thing."])
        assert shown("c.csv")[A] == shown(kind)[A] == "Mine"
        change_keywords(labels, A, ["Smith, Jo", "sofa"])
        assert shown(kind)[A] == ("Mine, Smith, Jo, sofa" if kind == "txt" else "Mine")
        assert rows("c.csv")[0]["keywords"] == '"Smith, Jo", sofa'
        restore(labels, A, before, labels.copies(A))
        assert shown("c.csv")[A] == shown(kind)[A] == "A red thing."
        assert not labels.get(A).own
        assert not rows("c.csv")[0].get("keywords")


@pytest.mark.parametrize("in_table", [False, True])
def test_an_edit_made_meanwhile_is_not_overwritten(kind, in_table):
    with open_labels(PICTURES, output=Path("c.csv"), sidecar=kind) as labels:
        write("c.csv" if in_table else kind, A, "Theirs"), write("c.csv", B, "Theirs too")
        with pytest.raises(EditedMeanwhile, match="Theirs"):
            set_text(labels, A, "Mine", ["A red thing."])
    assert shown("c.csv") == shown(kind) == {A: "Theirs", B: "Theirs too", C: "A blue thing."}


def test_an_approved_caption_is_a_persons_for_training_and_renewing(caption, kind):
    with open_labels(PICTURES, output=Path("c.csv"), sidecar=kind) as labels:
        approve(labels, A)
    write("c.csv", B, "Mine"), write(kind, B, "Mine")
    assert machine_labelled(Path("c.csv"), PICTURES) == machine_labelled(Path(), PICTURES) == {C}
    caption(".", *flags("c.csv", kind), "--existing", "renew", "--model", "other")
    assert shown("c.csv") == shown(kind) == {A: "A red thing.", B: "Mine", C: "A blue object."}
    Path(".c.csv.journal").unlink()
    assert machine_labelled(Path("c.csv"), PICTURES) == set()
