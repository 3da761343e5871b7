"""A folder or an archive as a data set: metadata files, sidecars, one annotation file, shards."""

import logging
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from captioner.data.annotations.entries import Entry, has_captions, split_in, with_folder_splits
from captioner.data.annotations.reading import ReadOptions
from captioner.data.annotations.sidecars import TEXT_SIDECARS, SidecarCaptions
from captioner.data.annotations.single_file import METADATA, naming, read_file
from captioner.data.archives import ARCHIVE_SUFFIXES, Member, PictureFile, open_archive
from captioner.data.folders import excluder, is_passed_over, scan_pictures
from captioner.data.listing import Listing
from captioner.data.picture_ids import is_picture_name
from captioner.errors import CaptionerError
from captioner.progress import progress

logger = logging.getLogger(__name__)

_ANNOTATION_FILE = re.compile(
    r"(?!\.)(.*(captions|results|annotations|token|dataset_).*\.(jsonl?|[ct]sv|txt)|.*\.token)",
    re.I,
)


def read_folder(folder: Path, reading: ReadOptions) -> list[Entry]:
    """File names are relative to `folder`."""
    with naming(folder):
        root = Listing(folder, os.listdir(folder), {})  # noqa: PTH208 (names, not 100,000 paths)
    return _read(root, reading)


def read_archive(path: Path, reading: ReadOptions) -> list[Entry]:
    """A zip, or a WebDataset shard, is read as the folder that it unpacks to."""
    with naming(path):
        archive = open_archive(path)
    root = Listing.of_archive(archive)
    while len(names := [x for x in root.names if not is_passed_over(x)]) == 1:
        if not (inner := root.child(names[0])):
            break
        root = inner
    entries = []
    for entry in _read(root, reading):
        member = root.path / (entry.file_name or "")
        assert isinstance(member, Member)
        entries.append(replace(entry, picture=member) if member.at in archive.members else entry)
    return entries


def _read(root: Listing, reading: ReadOptions) -> list[Entry]:
    folder = root.path
    described = dict(_metadata_files(root, "", depth=2))
    entries = [
        replace(entry, file_name=posixpath.join(prefix, entry.file_name))
        if prefix and entry.file_name
        else entry
        for prefix, file in described.items()
        for entry in read_file(file, reading)
    ]
    if "" in described:
        return entries

    pictures = _pictures_in(folder, reading) if isinstance(folder, Path) else _members_in(root, "")
    undescribed = [name for name in pictures if not name.startswith(tuple(described))]
    sidecars = SidecarCaptions(reading)
    entries += sidecars.entries(root, undescribed)
    if not has_captions(entries):
        files = [name for name in root.names if _ANNOTATION_FILE.fullmatch(name)]
        if len(files) == 1:
            return read_file(folder / files[0], reading)
        if files:
            raise CaptionerError(f"{folder}: name one of its annotation files: {', '.join(files)}")
        if isinstance(folder, Path):
            if shards := _shards(root, reading):
                return _read_shards(folder, shards, reading)
            entries = entries if pictures else list(sidecars.without_pictures(folder))
    if has_captions(entries):
        for fault in sidecars.faults:
            logger.warning("Left out %s", fault)
        return with_folder_splits(entries)
    advice = f" For a copy of COCO, name the data as: coco --images {folder}"
    raise CaptionerError(
        "\n".join(sidecars.faults[:10])
        or f"{folder}: no captions were found. Looked for metadata.jsonl, metadata.csv, a .txt, "
        ".caption or .xmp file beside each picture, and .tar or .parquet shards."
        + (advice if any(re.match(r"(train|val)201[47]", name) for name in root.names) else "")
    )


def _subfolders(listing: Listing) -> Iterator[tuple[str, Listing]]:
    files = (*TEXT_SIDECARS, *ARCHIVE_SUFFIXES, ".xmp", ".json")
    for name in listing.subfolders():
        is_file = name.lower().endswith(files)
        if not (is_file or is_passed_over(name)) and (inner := listing.child(name)):
            yield name, inner


def _metadata_files(listing: Listing, prefix: str, depth: int) -> Iterator[tuple[str, PictureFile]]:
    """Each with the path of its folder, such as "data/train/"."""
    found = [name for name in listing.names if name.lower() in METADATA]
    if len(found) > 1:
        both = " and ".join(found)
        raise CaptionerError(f"{listing.path} has both {both}. Name the one to read.")
    if found:
        yield prefix, listing.path / found[0]
    elif depth:
        for name, inner in _subfolders(listing):
            yield from _metadata_files(inner, f"{prefix}{name}/", depth - 1)


def _pictures_in(folder: Path, reading: ReadOptions) -> list[str]:
    root = folder.absolute()
    try:
        scan = scan_pictures([root], reading.exclude)
    except CaptionerError:  # there are none
        return []
    for problem in scan.problems:
        logger.warning("%s", problem)
    start = len(str(root).rstrip(os.sep)) + 1
    return [path[start:].replace(os.sep, "/") for path in scan.pictures]


def _members_in(listing: Listing, prefix: str) -> list[str]:
    pictures = [prefix + x for x in listing.names if is_picture_name(x) and not is_passed_over(x)]
    for name, inner in _subfolders(listing):
        pictures += _members_in(inner, f"{prefix}{name}/")
    return pictures


def _shards(root: Listing, reading: ReadOptions) -> list[str]:
    """Beside tar shards, Parquet files only repeat their metadata."""
    is_excluded = excluder(reading.exclude)

    def names(listing: Listing, prefix: str, depth: int) -> Iterator[str]:
        yield from (prefix + name for name in listing.names if not is_excluded(prefix + name))
        for name, inner in _subfolders(listing) if depth else ():
            if not is_excluded(prefix + name):
                yield from names(inner, f"{prefix}{name}/", depth - 1)

    found = list(names(root, "", 2))
    tars, tables = ([x for x in found if x.lower().endswith(s)] for s in (".tar", ".parquet"))
    return tars or tables


def _read_shards(folder: Path, shards: list[str], reading: ReadOptions) -> list[Entry]:
    """Two shards may each have a 0.jpg, so the name of a packed picture starts with its shard's."""
    splits = {name: split_in(posixpath.basename(name)) or split_in(name) for name in shards}
    has_splits = "train" in splits.values()
    entries = []
    for name in progress(shards, label="Reading", unit="shards"):
        read = read_archive if name.lower().endswith(".tar") else read_file
        for entry in read(folder / name, reading):
            file_name = f"{name}/{entry.file_name}" if entry.picture else entry.file_name
            split = entry.split or (splits[name] if has_splits else None)
            entries.append(replace(entry, file_name=file_name, split=split))
    return entries
