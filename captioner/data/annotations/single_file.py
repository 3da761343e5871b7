"""Reads one annotation file, of whichever format its name and its first lines show."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from captioner.data.annotations.entries import Entry, FormatError, Row, gather, with_folder_splits
from captioner.data.annotations.json_formats import json_lines_rows, json_rows
from captioner.data.annotations.reading import ReadOptions
from captioner.data.archives import Member
from captioner.errors import CaptionerError

METADATA = ("metadata.jsonl", "metadata.csv")  # Hugging Face's
_STARTS_AS_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{"]|\[\s*\[\s*["\d])')
_NOT_TEXT = {
    f".{suffix}": advice
    for suffixes, advice in {
        "gz tgz bz2 xz zst 7z rar": "Unpack it first: only .zip and .tar are read in place.",
        "xlsx xls ods numbers": 'Save it as CSV ("CSV UTF-8" in Excel).',
        "arrow feather h5 hdf5 npy npz pkl pickle pt pth": "Save the captions as JSON or Parquet.",
    }.items()
    for suffix in suffixes.split()
}
_LAVIS_NAME = re.compile(r".*_karpathy_(train|val|test)\.json", re.I)
_FLICKR8K_LISTS = {"train": "trainImages", "val": "devImages", "test": "testImages"}


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Turns what goes wrong in the block into a message that starts with `path`."""
    try:
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CaptionerError(
            f'{path}: line {line}: not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).'
        ) from error
    except RecursionError as error:
        raise CaptionerError(f"{path}: it is nested too deeply") from error
    except (FormatError, OSError, ValueError) as error:
        raise CaptionerError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_text(path: Path | Member) -> str:
    """With LF line ends. A stray CR inside a line stays there, or later lines would shift."""
    text = path.read_bytes().decode("utf-8-sig")
    if "\r" not in text:
        return text
    text = re.sub(r"(?<!\r)\r+\n", "\n", text)
    return text.replace("\r", "\n") if text.count("\r") > text.count("\n") else text


def read_file(path: Path | Member, reading: ReadOptions) -> list[Entry]:
    suffix = Path(path.name).suffix.lower()
    with naming(path):
        if suffix == ".parquet" and isinstance(path, Path):
            from captioner.data.annotations.parquet import read_parquet

            return read_parquet(path, reading)
        if suffix in _NOT_TEXT:
            raise FormatError(f"{suffix} files are not read. {_NOT_TEXT[suffix]}")
        rows = _rows(read_text(path), suffix, reading)
        if lavis := _LAVIS_NAME.fullmatch(path.name):
            rows = ((id_, name, texts, split or lavis[1]) for id_, name, texts, split in rows)
        elif isinstance(path, Path) and path.name.lower().startswith("flickr8k."):
            rows = _with_flickr8k_splits(rows, path.parent)
        entries = gather(rows)
    return with_folder_splits(entries) if path.name.lower() in METADATA else entries


def _rows(text: str, suffix: str, reading: ReadOptions) -> Iterable[Row]:
    if not text or text.isspace():
        return ()
    if suffix in (".jsonl", ".ndjson"):
        is_one_list = text.lstrip().startswith("[")
        return (json_rows if is_one_list else json_lines_rows)(text, reading)
    if suffix == ".json" or _STARTS_AS_JSON.match(text):
        return json_rows(text, reading)
    if suffix in (".html", ".htm", ".xml", ".xmp"):
        raise FormatError("captions are read from JSON, CSV, TSV or text files, or from a folder")
    from captioner.data.annotations.tables import text_rows

    return text_rows(text, reading, is_table=suffix in (".csv", ".tsv"))


def _with_flickr8k_splits(rows: Iterable[Row], folder: Path) -> Iterator[Row]:
    """The official lists, where they lie beside the token file, keep its test pictures unseen."""
    lists = {split: folder / f"Flickr_8k.{name}.txt" for split, name in _FLICKR8K_LISTS.items()}
    split_of = {
        name: split
        for split, path in lists.items()
        if path.is_file()
        for name in read_text(path).split()
    }
    return ((id_, name, texts, split_of.get(name or "", split)) for id_, name, texts, split in rows)
