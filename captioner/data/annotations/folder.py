"""A folder as a data set: Hugging Face metadata, sidecars, or the one annotation file in it."""

import logging
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from pathlib import Path

from captioner.data.annotations.entries import Entry, with_folder_splits
from captioner.data.annotations.single_file import METADATA, naming, read_file, read_text
from captioner.data.folders import scan_pictures
from captioner.data.listing import Listing, loose_key
from captioner.errors import CaptionerError

logger = logging.getLogger(__name__)

_SIDECARS = (".txt", ".caption")
_ANNOTATION_FILE = re.compile(
    r"(?!\.)(.*(captions|results|annotations|token|dataset_).*\.(jsonl?|[ct]sv|txt)|.*\.token)",
    re.I,
)
_NOT_A_SIDECAR = re.compile(r"(readme|licen[cs]e)\b|\.", re.I)


def read_folder(folder: Path) -> list[Entry]:
    """File names are relative to `folder`."""
    with naming(folder):
        names = sorted(path.name for path in folder.iterdir())
    described = dict(_metadata_files(folder, "", depth=2))
    entries = [
        replace(entry, file_name=posixpath.join(prefix, entry.file_name))
        if prefix and entry.file_name
        else entry
        for prefix, file in described.items()
        for entry in read_file(file)
    ]
    if "" in described:
        return entries

    pictures = _pictures_in(folder)
    undescribed = [name for name in pictures if not name.startswith(tuple(described))]
    entries += _sidecar_entries(folder, undescribed)
    if any(entry.captions for entry in entries):
        return with_folder_splits(entries)

    files = [name for name in names if _ANNOTATION_FILE.fullmatch(name)]
    if len(files) == 1:
        return read_file(folder / files[0])
    if files:
        raise CaptionerError(f"{folder}: name one of its annotation files: {', '.join(files)}")
    if not pictures and (entries := list(_sidecars_alone(folder))):
        return with_folder_splits(entries)
    advice = f" For a copy of COCO, name the data as: coco --images {folder}"
    raise CaptionerError(
        f"{folder}: no captions were found. Looked for metadata.jsonl, metadata.csv, and a .txt, "
        ".caption or .xmp file beside each picture."
        + (advice if any(re.match(r"(train|val)201[47]", name) for name in names) else "")
    )


def _metadata_files(folder: Path, prefix: str, depth: int) -> Iterator[tuple[str, Path]]:
    """Each with the path of its folder, such as "data/train/"."""
    listing = Listing.open(folder)
    found = [name for name in listing.names if name.lower() in METADATA] if listing else []
    if len(found) > 1:
        raise CaptionerError(f"{folder} has both {' and '.join(found)}. Name the one to read.")
    if found:
        yield prefix, folder / found[0]
    elif listing and depth:
        for name in listing.subfolders():
            if not name.startswith(".") and not name.endswith((*_SIDECARS, ".xmp", ".zip")):
                yield from _metadata_files(folder / name, f"{prefix}{name}/", depth - 1)


def _pictures_in(folder: Path) -> list[str]:
    root = folder.absolute()
    try:
        scan = scan_pictures([root])
    except CaptionerError:  # there are none
        return []
    for problem in scan.problems:
        logger.warning("%s", problem)
    start = len(str(root).rstrip(os.sep)) + 1
    return [path[start:].replace(os.sep, "/") for path in scan.pictures]


def _sidecar_entries(root: Path, pictures: list[str]) -> Iterator[Entry]:
    by_folder: dict[str, list[str]] = defaultdict(list)
    for picture in pictures:
        folder, name = posixpath.split(picture)
        by_folder[folder].append(name)
    for folder, names in by_folder.items():
        for name, captions in _captions_in(root / folder, names):
            yield Entry(None, posixpath.join(folder, name), captions, None)


def _captions_in(folder: Path, pictures: list[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    listing = Listing.open(folder)
    assert listing is not None
    sharing: dict[str, list[str]] = defaultdict(list)
    for name in pictures:
        sharing[name.rpartition(".")[0]].append(name)
    for name in pictures:
        stem = name.rpartition(".")[0]
        captions: tuple[str, ...] = ()
        for base, suffix in [(b, s) for s in _SIDECARS for b in (name, stem)] + [(name, ".xmp")]:
            sidecar = _actual_name(listing, base, suffix, sharing)
            if sidecar and base == stem and len(sharing[stem]) > 1:
                others = " and ".join(sharing[stem])
                logger.warning("%s may describe %s, so it is not used.", folder / sidecar, others)
            elif sidecar and (captions := _read_sidecar(folder / sidecar)):
                break
        yield name, captions


def _actual_name(listing: Listing, base: str, suffix: str, stems: Container[str]) -> str | None:
    """A sidecar's name in any letter case, unless that spelling is another picture's."""
    if base + suffix in listing.names:
        return base + suffix
    other = listing.loose.get(loose_key(base + suffix))
    other_base = other and other[: -len(suffix)]
    return other if other_base == base or other_base not in stems else None


def _read_sidecar(path: Path) -> tuple[str, ...]:
    """Each line of a text sidecar is a caption."""
    if path.suffix.lower() == ".xmp":
        from captioner.data.xmp import read_sidecar

        texts = read_sidecar(path)
        return tuple(filter(None, [texts.description or texts.alt_text]))
    with naming(path):
        return tuple(filter(None, map(str.strip, read_text(path).split("\n"))))


def _sidecars_alone(folder: Path) -> Iterator[Entry]:
    """Captions that were copied without their pictures can still be scored."""
    for suffix in (*_SIDECARS, ".xmp"):
        files = sorted(f for f in folder.rglob(f"*{suffix}") if not _NOT_A_SIDECAR.match(f.name))
        for file in files:
            name = file.relative_to(folder).as_posix()[: -len(suffix)]
            yield Entry(None, name, _read_sidecar(file), None)
        if files:
            return
