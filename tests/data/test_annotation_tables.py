import csv
import io
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner.data.annotations import Entry, read_annotations
from captioner.data.spreadsheet import protect
from captioner.errors import CaptionerError
from captioner.labels.table_formats import TABLE_SUFFIXES, TableStyle, TableWriter, text_key

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
CLEAN = [
    Entry(None, "a.jpg", ("A dog, running.", '" Stop " says a sign'), None),
    Entry(None, "b.jpg", ("A café",), None),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(text, name="a.csv"):
        (folder / name).write_bytes(text.encode())
        return read_annotations(folder / name)

    return read


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        'image,caption\na.jpg,"A dog, running."\na.jpg,""" Stop "" says a sign"\nb.jpg,A café',
        'image,caption\na.jpg,A dog, running.\nb.jpg,A café\na.jpg," Stop " says a sign\n',
        'a.jpg#0\tA dog, running.\na.jpg#1\t" Stop " says a sign\n\nb.jpg#0\tA café\n',
        '```\na.jpg\tA dog, running.\na.jpg\t" Stop " says a sign\nb.jpg\tA café\n```\n',
        'a.jpg#0 A dog, running.\na.jpg#1 " Stop " says a sign\nb.jpg#0 A café\n',
        'Title\na.jpg|0|A dog, running.\na.jpg|1|" Stop " says a sign\nb.jpg|0|A café\n',
        "image_name| comment_number| comment\na.jpg| 0| A dog, running.\n"
        'a.jpg| 1| " Stop " says a sign\nb.jpg| 4   A café\n',
        '\ufeffsep=;\nCaptions;;\n;;\nBild;Caption 1;Caption 2\na.jpg; "A dog, running." ;'
        '" Stop " says a sign\nBild;Caption 1;Caption 2\nb.jpg;A café\n;;\n',
    ],
    ids=[
        "quoted",
        "unquoted",
        "tokens",
        "fenced",
        "spaces",
        "no header",
        "Flickr30k",
        "spreadsheet",
    ],
)
def test_tables_as_people_save_them(read, text, line_end, name):
    assert read(text.replace("\n", line_end), name) == CLEAN


def test_an_open_quotation_mark_does_not_swallow_the_next_row(read):
    entries = read('a.jpg#0\t" Stop\nb.jpg#0\tsays a sign "\n', "a.token")
    assert [entry.captions for entry in entries] == [('" Stop',), ('says a sign "',)]


def test_ids_and_splits(read):
    text = "image_id\tid\tcaption\tSplit\n139.0\t1\ta\tValidation\n139\t2\tb\tval\n"
    assert read(text, "a.tsv") == [Entry(139, None, ("a", "b"), "val")]
    assert read("139\ta, b\n", "a.txt") == [Entry(139, None, ("a, b",), None)]


def test_runners_up_are_not_references(read):
    text = "file_name,text,confidence,text_2\na.jpg,best,0.5,second\n"
    assert read(text) == [Entry(None, "a.jpg", ("best",), None)]


def test_plain_lines_stay_aligned(read):
    entries = read("\n2, or 3 dogs\r\n\nlogo.png, shown\rlarge\u2028\nlast\n\n", "a.txt")
    expected = ["", "2, or 3 dogs", "", "logo.png, shown\rlarge", "last"]
    assert entries == [Entry(None, None, (text,), None) for text in expected]


def test_flickr8k_takes_the_official_splits_beside_it(tmp_path):
    (tmp_path / "Flickr8k.token.txt").write_text("a.jpg#0\tx\nb.jpg#0\ty\nc.jpg.1#0\tz\n")
    (tmp_path / "Flickr_8k.devImages.txt").write_text("a.jpg\n")
    (tmp_path / "Flickr_8k.testImages.txt").write_text("b.jpg\n")
    entries = read_annotations(tmp_path / "Flickr8k.token.txt")
    assert [entry.split for entry in entries] == ["val", "test", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('image,caption\na.jpg,"two\nlines"\nb.jpg,one,two', "line 4: 3 cells, but .* 2 columns"),
        ("image,caption,split\na.jpg,A dog, running,val", "line 2: 4 cells"),
        ("image,caption\na.jpg,x\nb.jpg;y", "line 3: expected 2 cells"),
        ("image,caption\na.jpg,x\n,y", "line 3: the caption has no picture"),
        ("image,label\na.jpg,dog", "line 1: expected a header"),
        ("sku,caption\nshoe,A shoe", "line 1: expected a header"),
        ("A dog\ta.jpg", "line 1: expected a header"),
        ("a.jpg\nb.jpg", "line 1: a.jpg has no caption"),
        ("image,caption,split\na.jpg,x,val\na.jpg,y,test", "picture a.jpg is in two splits"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(CaptionerError, match=rf"a\.csv: {message}"):
        read(text)


awkward = st.text(st.sampled_from(list("ab1 ,;|\t\"'=-#.é猫\u2028")), min_size=1, max_size=12)


@seeded
@given(
    rows=st.dictionaries(awkward.map(lambda s: f"{s}.jpg".strip()), awkward, min_size=1),
    separator=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["My captions"], []]]),
    order=st.permutations(range(3)),
)
def test_whatever_a_csv_writer_writes_reads_back(read, rows, separator, quoting, title, order):
    rows = {name: f"{text}\nmore".strip() for name, text in rows.items()}
    table = [
        ("File Name", "TEXT", "notes"),
        *((name, text, name[:2]) for name, text in rows.items()),
    ]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting)
    writer.writerows([*title, *([protect(row[at]) for at in order] for row in table)])
    assert read(file.getvalue()) == [Entry(None, n, (text,), None) for n, text in rows.items()]


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_what_caption_writes_reads_back(tmp_path, suffix):
    names = [
        "a.jpg",
        " b.jpg",
        "=c,d.png",
        "'e.jpg",
        '"f".jpg',
        "g\nh.jpg",
        "i\tj#1.jpg",
        "../é.jpg",
    ]
    texts = ["=1+1", "A b.jpg, too", '"Stop"', "-5", "'=x", "猫", "a\tb", "<b>; x"]
    extra = {"confidence": 0.5, "alternative_1": "Other.", "alternative_1_confidence": 0.1}
    rows = list(zip(names, texts, strict=True))
    records = [{"file_name": name, text_key(suffix): text} | extra for name, text in rows]
    writer = TableWriter(suffix, records, TableStyle())
    writer.write(tmp_path / f"a{suffix}", map(writer.line, records))
    entries = read_annotations(tmp_path / f"a{suffix}")
    assert entries == [Entry(None, name, (text,), None) for name, text in rows]


pieces = ["image", "caption", "images", "a.jpg", "#0", "1", "null", " ", '"caption":', '"id":']
pieces += [*'\n\r\t,;|"[]{}:']


@seeded
@given(st.lists(st.sampled_from(pieces), max_size=25).map("".join))
def test_any_text_gives_captions_or_a_message(read, text):
    for name in ("a.csv", "a.txt", "a.json", "a.jsonl"):
        with suppress(CaptionerError):
            captions = [caption for entry in read(text, name) for caption in entry.captions]
            assert captions
            assert all(isinstance(caption, str) for caption in captions)
