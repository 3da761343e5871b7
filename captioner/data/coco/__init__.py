"""COCO with the Karpathy split: from a copy that the user has, or downloaded once."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from captioner.data.annotations import Entry, ReadOptions, read_entries
from captioner.data.archives import Member, ZipArchive
from captioner.data.coco import sources
from captioner.data.coco.remote_zip import RangeIgnoredError
from captioner.data.coco.store import Store
from captioner.data.coco.transfer import DownloadError
from captioner.data.listing import PictureFile
from captioner.data.picture_ids import coco_id
from captioner.errors import CaptionerError

__all__ = ["Store", "check_archives", "fetch_pictures", "karpathy_entries"]

logger = logging.getLogger(__name__)

_KARPATHY_FILE = "dataset_coco.json"


def karpathy_entries(store: Store, copy: Path | None) -> list[Entry]:
    """Every picture's captions and split, in the order of the ids, whatever their source."""
    files = (copy and _split_in_copy(copy)) or _split_in_store(store)
    entries = []
    for file in files:
        for entry in read_entries(_unzipped(file), ReadOptions()):
            id_ = coco_id(entry.file_name or "")
            if id_ is None or entry.split is None:
                raise CaptionerError(f"{file} is not the Karpathy split of COCO.")
            entries.append((id_, entry if entry.id == id_ else replace(entry, id=id_)))
    return [entry for _, entry in sorted(entries, key=lambda pair: pair[0])]


def fetch_pictures(store: Store, entries: Sequence[Entry], *, singly: bool) -> list[PictureFile]:
    """Each entry's picture, in its archive; or, if `singly`, on its own where that saves one."""
    members: dict[str, list[str]] = {}
    for entry in entries:
        name = str(entry.file_name)
        members.setdefault(name.partition("/")[0], []).append(name)
    archives = {folder: sources.CATALOG.archives[folder] for folder in members}

    files: dict[str, PictureFile] = {}
    for folder, archive in list(archives.items()):
        if singly and not store.has(archive):
            try:
                fetched = store.fetch_members(archive, members[folder])
            except RangeIgnoredError as error:
                logger.warning("%s, so the whole archive is needed.", error)
            else:
                files.update(zip(members[folder], fetched, strict=True))
                del archives[folder]
    store.fetch(list(archives.values()), "COCO's pictures")
    for folder, archive in archives.items():
        try:
            opened = ZipArchive(store.path(archive))
        except OSError as error:
            raise CaptionerError(
                f"{store.path(archive)} is damaged. `captioner download coco` repairs it."
            ) from error
        files.update((name, Member(opened, name)) for name in members[folder])
    return [files[str(entry.file_name)] for entry in entries]


def check_archives(store: Store) -> None:
    """Read the archives that are here, and discard any whose checksum is wrong."""
    for archive in sources.CATALOG.archives.values():
        store.discard_if_damaged(archive)


def _split_in_copy(copy: Path) -> list[Path]:
    home = copy if copy.is_dir() else copy.parent
    groups = [[_KARPATHY_FILE], *([s.name for s in group] for group in sources.CATALOG.splits)]
    for folder in (home, home / "annotations", home.parent, home.parent / "annotations"):
        for names in groups:
            if all((folder / name).is_file() for name in names):
                return [folder / name for name in names]
    return []


def _split_in_store(store: Store) -> list[Path]:
    for group in sources.CATALOG.splits:
        for source in group:
            store.discard_if_damaged(source)
    failures: list[str] = []
    for group in sorted(sources.CATALOG.splits, key=lambda group: not all(map(store.has, group))):
        if failures:
            logger.info("%s. Trying the second source.", failures[-1])
        try:
            store.fetch(group, "the Karpathy split")
        except DownloadError as error:
            failures.append(str(error))
        else:
            return [store.path(source) for source in group]
    raise CaptionerError(
        "The Karpathy split could not be downloaded.\n  " + "\n  ".join(failures) + "\n"
        f"Run `captioner download coco` where there is a network, and copy its folder to "
        f"{store.folder}; or put {_KARPATHY_FILE} in the folder that --images names."
    )


def _unzipped(file: Path) -> PictureFile:
    if file.suffix != ".zip":
        return file
    try:
        archive = ZipArchive(file)
        [name] = [name for name in archive.members if Path(name).name == _KARPATHY_FILE]
    except (OSError, ValueError) as error:
        raise CaptionerError(f"{file} is damaged, or does not hold {_KARPATHY_FILE}.") from error
    return Member(archive, name)
