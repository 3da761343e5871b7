import pytest

from captioner import CaptionerError
from captioner.data.annotations import read_annotations
from captioner.data.annotations.entities import read_phrases

SENTENCES = (
    "[/EN#1/people Two men] walk in [/EN#3/scene a park] with [/EN#2/animals/other a dog] .\n\n"
    "[/EN#0/notvisual It] is [/EN#2/animals their pet]\n"
)
BOX = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
BOXES = f"""<annotation><size><width>200</width><height>100</height></size>
<object><name>1</name>{BOX.format(1, 11, 50, 50)}</object>
<object><name>1</name><name>2</name>{BOX.format(101, 21, 150, 100)}</object>
<object><name>3</name><nobndbox>0</nobndbox><scene>1</scene></object></annotation>"""


@pytest.fixture
def folder(tmp_path):
    for name, text in {"Sentences/7.txt": SENTENCES, "Annotations/7.xml": BOXES}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text, "utf-8-sig", newline="\r\n")
    return tmp_path


def test_the_folder_is_a_data_set(folder):
    (folder / "val.txt").write_text("7\n")
    [entry] = read_annotations(folder)
    assert (entry.file_name, entry.split) == ("7.jpg", "val")
    assert entry.captions == ("Two men walk in a park with a dog .", "It is their pet")


def test_a_phrase_has_the_union_of_its_boxes_and_its_place_in_the_sentence(folder):
    phrases = read_phrases(folder, "7.jpg")
    assert [(x.text, x.box) for x in phrases] == [
        ("Two men", (0, 0.1, 0.75, 1)),
        ("a dog", (0.5, 0.2, 0.75, 1)),
        ("their pet", (0.5, 0.2, 0.75, 1)),
    ]
    assert all(x.sentence[x.start :].startswith(x.text) for x in phrases)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Annotations/7.xml", BOXES[:-5], "7.xml"),
        ("Annotations/7.xml", BOXES.replace("200", "0"), "size is not positive"),
        ("Annotations/7.xml", BOXES.replace("<xmax>50</xmax>", ""), "xmax is missing"),
        ("Annotations/7.xml", BOXES.replace(">150<", ">15<"), "ends before it starts"),
        ("Sentences/7.txt", "\n[/EN#1/people Two men walk", "line 2"),
    ],
)
def test_a_fault_is_named(folder, name, text, message):
    (folder / name).write_text(text)
    with pytest.raises(CaptionerError, match=message):
        read_phrases(folder, "7.jpg")
