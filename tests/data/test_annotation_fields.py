"""Which field is taken, by its name, the purpose of the read, or the user's keys."""

import json

import pytest

from captioner.data.annotations import read_annotations
from captioner.errors import CaptionerError

OWL = {"owl.png": ("An owl.", "A bird.")}


@pytest.fixture
def read(tmp_path):
    def read(content, name=None, **options):
        is_text = isinstance(content, str)
        path = tmp_path / (name or ("a.csv" if is_text else "a.json"))
        path.write_text(content if is_text else json.dumps(content), encoding="utf-8")
        return {x.file_name or x.id: x.captions for x in read_annotations(str(path), **options)}

    return read


@pytest.mark.parametrize(
    ("names", "truth", "prediction"),
    [
        ("caption,prediction", "caption", "prediction"),
        ("Generated Caption,Ground Truth", "Ground Truth", "Generated Caption"),
        ("reference,caption", "reference", "caption"),
        ("gt_caption,text", "gt_caption", "text"),
        ("target,hyp", "target", "hyp"),
        ("prompt,answer", "answer", "answer"),
        ("prompt,prediction,prediction_time", "prediction", "prediction"),
        ("caption_id,title,caption,caption_length", "caption", "caption"),
        ("text,confidence,kind,keywords,alternative_1", "text", "text"),
    ],
)
def test_the_purpose_chooses_the_field(read, names, truth, prediction):
    record = {name: name for name in names.split(",")}
    coco = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [{"image_id": 1} | record]}
    table = f"image,{names}\na.jpg,{names}"
    for content in (table, [{"image": "a.jpg"} | record], {"a.jpg": record}, coco):
        assert read(content) == {"a.jpg": (truth,)}
        assert read(content, role="results") == {"a.jpg": (prediction,)}


@pytest.mark.parametrize("names", ["caption,text", "caption,blip_caption", "pred,hypothesis"])
def test_two_fields_that_could_be_meant_are_both_named(read, names):
    first, second = names.split(",")
    for content in (f"image,{names}\na.jpg,x,y", [{"image": "a.jpg", first: "x", second: "y"}]):
        with pytest.raises(CaptionerError, match=f"'{first}' or '{second}'.*--caption-key"):
            read(content, role="results")
        assert read(content, role="results", caption_key=second) == {"a.jpg": ("y",)}


def test_two_columns_of_pictures_are_both_named(read):
    table = "before,after,caption\na.jpg,b.jpg,x"
    with pytest.raises(CaptionerError, match=r"'before' or 'after'.*--image-key"):
        read(table)
    assert read(table, image_key="After") == {"b.jpg": ("x",)}


ITEM = {"photo": {"src": "owl.png"}, "notes": [{"de": "An owl."}, {"de": "A bird."}]}


@pytest.mark.parametrize(
    ("content", "caption_key", "image_key"),
    [
        ([ITEM], "notes.de", "photo.src"),
        (ITEM, "notes.de", "photo.src"),
        ({"version": 2, "items": [ITEM]}, "notes.de", "photo.src"),
        ({"set": {"items": [ITEM]}}, "set.items.notes.de", "set.items.photo.src"),
        ({"owl.png": ITEM}, "notes.de", None),
        ({"owl.png": ITEM["notes"]}, "de", None),
        ("sku,Satz 1,Satz 2\nowl.png,An owl.,A bird.", "satz", "sku"),
        (
            {
                "images": [{"id": 1, "src": "owl.png"}],
                "annotations": [{"image_id": 1, "caption": "No."} | x for x in ITEM["notes"]],
            },
            "annotations.de",
            "src",
        ),
    ],
)
def test_keys_open_any_layout(read, content, caption_key, image_key):
    assert read(content, caption_key=caption_key, image_key=image_key) == OWL


def test_a_key_that_is_not_there_is_an_error(read):
    for content in ("image,caption\na.jpg,x", [{"image": "a.jpg", "caption": "x"}]):
        with pytest.raises(CaptionerError, match="no 'captoin' among image, caption"):
            read(content, caption_key="captoin")
    with pytest.raises(CaptionerError, match=r"--image-key, such as scan\.src"):
        read([{"scan": {"src": "a.png"}, "text": "x"}])


TEXTS = OWL["owl.png"]
ASKED = {"from": "human", "value": "<image> What is it?"}
TEXTCAPS = [{"image_path": "owl.png", "caption_str": x, "reference_strs": TEXTS} for x in TEXTS]
WORK = [
    {"result": [{"value": {"text": [x]}}], "was_cancelled": x == "No."} for x in (*TEXTS, "No.")
]
CHAT = [{"role": "user", "content": "Say."}, {"role": "assistant", "content": [{"text": TEXTS}]}]
LAYOUTS = {
    "TextCaps": {"dataset_type": "val", "data": TEXTCAPS},
    "LLaVA": [
        {"id": x, "image": "owl.png", "conversations": [ASKED, {"from": "gpt", "value": x}]}
        for x in TEXTS
    ],
    "messages": [{"images": ["owl.png"], "messages": CHAT}],
    "XM3600": {"image/key": "owl.png", "de": {"caption": ["Eule"]}, "en": {"caption": TEXTS}},
    "Label Studio": [{"id": 4, "data": {"pic": "owl.png"}, "annotations": WORK}],
    "THumB": [{"SYS": "x", "image": "owl.png", "hyp": x, "human_score": 4.0} for x in TEXTS],
    "tokens": {
        "images": [{"filename": "owl.png", "sentences": [{"tokens": x.split()} for x in TEXTS]}]
    },
    "described": {
        "name": "Owls",
        "description": "A set.",
        "rows": [{"pic": "owl.png", "text": TEXTS}],
    },
    "by name": {"owl.png": {"caption": TEXTS, "mask": "other.png"}},
    "pairs": [["owl.png", x] for x in TEXTS],
    "JSON in a cell": 'filename,raw\nowl.png," [""An owl."", ""A bird.""] "',
    "Python in a cell": "filename,raw\nowl.png,\"['An owl.', 'A bird.']\"",
    "numpy in a cell": "filename,raw\nowl.png,\"['An owl.'\n 'A bird.']\"",
    "colons": "owl.png : An owl.\nowl.png:A bird.",
    "dashes": "owl.png - An owl.\nowl.png -> A bird.",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_layouts_are_read_as_they_are(read, layout):
    assert read(LAYOUTS[layout], "a.txt") == OWL


def test_a_caption_in_brackets_stays_as_it_is(read):
    texts = ("[blurred]", '["Stop"] says a sign [red]', "('s)")
    assert read("".join(f"a.jpg\t{text}\n" for text in texts), "a.tsv") == {"a.jpg": texts}


def test_an_id_and_a_space_start_a_row_but_a_number_does_not(read):
    assert read("77_e01f an owl\n78_a2c9 a fox\n", "a.txt") == {
        "77_e01f": ("an owl",),
        "78_a2c9": ("a fox",),
    }
    for lines in ("1950s car\n1960s bus", "sks123 owl\nsks123 fox", "2 owls\n3 foxes"):
        assert list(read(lines, "a.txt")) == [None]


def test_flagged_captions_are_left_out_and_one_line_says_what_was_taken(read, caplog):
    caplog.set_level("INFO", "captioner")
    flags = [(False, False), (True, False), (False, True), (False, True), (False, False)]
    records = [
        {"image_id": 1, "caption": str(at), "is_rejected": spam, "is_precanned": stock}
        for at, (spam, stock) in enumerate(flags)
    ]
    table = "\n".join(",".join(map(str, x)) for x in [records[0], *map(dict.values, records)])
    for content in ({"images": [{"id": 1}], "annotations": records}, records, table):
        caplog.clear()
        assert read(content) == {1: ("0", "4")}
        [line] = caplog.messages
        assert "1 picture (image" in line
        assert line.endswith(
            "2 captions each (caption); left out 1 marked is_rejected and 2 marked is_precanned."
        )


def test_composed_and_decomposed_accents_are_the_same(read):
    table = "image,caption\ncaf\xe9.jpg,caf\xe9\ncafe\u0301.jpg,cafe\u0301"
    assert read(table) == {"caf\xe9.jpg": ("caf\xe9", "caf\xe9")}


def test_named_pictures_can_be_excluded(read):
    table = "image,caption\nold/x/a.jpg,x\nnew/a.jpg,y\nb.png,z"
    assert list(read(table, exclude=["old", "*.png"])) == ["new/a.jpg"]
