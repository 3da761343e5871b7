"""Files inside zip and tar archives, read in place and from any thread."""

import io
import posixpath
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

ARCHIVE_SUFFIXES = (".zip", ".tar")
_LARGEST_MEMBER = 1_000_000_000


class Archive(Protocol):
    """Whatever is wrong with one, it raises OSError."""

    path: Path

    def read(self, name: str) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Member:
    """A file or a folder in an archive, with as much of a Path's manners as reading takes."""

    archive: Archive
    at: str = ""

    def __str__(self) -> str:
        return posixpath.join(self.archive.path, self.at)

    def __truediv__(self, name: str) -> "Member":
        return Member(self.archive, posixpath.join(self.at, name).rstrip("/"))

    @property
    def name(self) -> str:
        return posixpath.basename(self.at)

    def read_bytes(self) -> bytes:
        return self.archive.read(self.at)

    def open(self, mode: str = "rb") -> IO[bytes]:
        if mode != "rb":
            raise ValueError('a file in an archive opens only as "rb"')
        return io.BytesIO(self.read_bytes())


PictureFile = Path | Member


class ZipArchive:
    def __init__(self, path: Path) -> None:
        import zipfile

        self.path = path
        try:
            self._zip = zipfile.ZipFile(path)
        except zipfile.BadZipFile as error:
            raise OSError("it is damaged, or was not downloaded to its end") from error
        files = (info for info in self._zip.infolist() if not info.is_dir())
        self.members = {_member_name(info.filename): info for info in files}
        # Python 3.12.3's ZipFile loses its place when threads open members at once.
        self._lock = threading.Lock()

    def read(self, name: str) -> bytes:
        if name not in self.members:
            raise FileNotFoundError("it is not in the archive")
        info = self.members[name]
        _check_size(info.file_size)
        try:
            with self._lock, self._zip.open(info) as file:
                return file.read(info.file_size)
        except Exception as error:  # each method of compression has errors of its own
            raise OSError("it needs a password" if info.flag_bits & 1 else str(error)) from error


class TarArchive:
    """Holds no file open, since a set may have thousands of shards."""

    def __init__(self, path: Path) -> None:
        import tarfile

        self.path = path
        try:
            with tarfile.open(path, "r:") as tar:
                files = (info for info in tar if info.isfile())
                self.members = {_member_name(x.name): (x.offset_data, x.size) for x in files}
        except tarfile.TarError as error:
            raise OSError("it is damaged, compressed, or was not downloaded to its end") from error

    def read(self, name: str) -> bytes:
        if name not in self.members:
            raise FileNotFoundError("it is not in the archive")
        offset, size = self.members[name]
        _check_size(size)
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(size)


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in ARCHIVE_SUFFIXES and path.is_file()


def open_archive(path: Path) -> ZipArchive | TarArchive:
    return ZipArchive(path) if path.suffix.lower() == ".zip" else TarArchive(path)


def folder_tree(names: Iterable[str]) -> dict[str, list[str]]:
    """The names in each folder of an archive, which need not list its folders."""
    tree: dict[str, list[str]] = {"": []}
    for path in names:
        while True:
            path, _, name = path.rpartition("/")
            is_known = path in tree
            tree.setdefault(path, []).append(name)
            if is_known:
                break
    return tree


def _member_name(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./").lstrip("/")


def _check_size(size: int) -> None:
    if size > _LARGEST_MEMBER:
        raise OSError(f"it unpacks to over {_LARGEST_MEMBER // 10**9} GB")
