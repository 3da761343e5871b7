"""Takes single files out of a zip archive on a server, by Range requests."""

import io
import struct
import zipfile
import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import requests

from captioner.data.coco.transfer import DamagedError, DownloadError, get, with_retries
from captioner.files import atomic_path
from captioner.progress import progress

_CONNECTIONS = 8
_BLOCK = 1 << 20  # the most that a dropped connection can cost
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field


class RangeIgnoredError(DownloadError):
    """The server sends only whole files."""


class _RemoteFile(io.RawIOBase):
    """Enough of a file for `zipfile` to read an archive's table of contents from."""

    def __init__(self, session: requests.Session, url: str, size: int) -> None:
        self._session, self._url, self._size, self._position = session, url, size, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        self._position = self._size if size < 0 else min(start + size, self._size)
        return self.between(start, self._position)

    def between(self, start: int, end: int) -> bytes:
        blocks = [(first, min(first + _BLOCK, end) - 1) for first in range(start, end, _BLOCK)]
        return b"".join(self._block(first, last) for first, last in blocks)

    def _block(self, first: int, last: int) -> bytes:
        def attempt() -> bytes:
            with get(self._session, self._url, f"{first}-{last}") as response:
                response.raise_for_status()
                if response.status_code != requests.codes.partial_content:
                    raise RangeIgnoredError(f"{self._url}: the server does not send parts of files")
                return response.content

        return with_retries(attempt, self._url)


class RemoteZip:
    def __init__(self, session: requests.Session, url: str, size: int) -> None:
        self._url, self._file = url, _RemoteFile(session, url, size)
        self._members, contents_start = with_retries(self._read_contents, url)
        starts = sorted(member.header_offset for member in self._members.values())
        self._end = dict(zip(starts, [*starts[1:], contents_start], strict=True))

    def size_of(self, name: str) -> int:
        if name not in self._members:
            raise DownloadError(f"{self._url}: it does not hold {name}")
        return self._members[name].file_size

    def extract(self, targets: Mapping[str, Path]) -> None:
        """Write each member named to its path, whole or not at all."""

        def extract_one(name: str) -> None:
            content = with_retries(lambda: self._read(self._members[name]), self._url)
            with atomic_path(targets[name]) as partial:
                partial.write_bytes(content)

        pool = ThreadPoolExecutor(_CONNECTIONS)
        try:
            done = pool.map(extract_one, targets)
            list(progress(done, label="Downloading", unit="pictures", total=len(targets)))
        finally:
            pool.shutdown(cancel_futures=True)

    def _read_contents(self) -> tuple[dict[str, zipfile.ZipInfo], int]:
        file: Any = self._file
        try:
            with zipfile.ZipFile(file) as archive:
                return archive.NameToInfo, archive.start_dir
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise DamagedError("the archive's table of contents is damaged") from error

    def _read(self, member: zipfile.ZipInfo) -> bytes:
        start = member.header_offset
        stored = io.BytesIO(self._file.between(start, self._end[start]))
        try:
            stored.seek(sum(_LOCAL_HEADER.unpack(stored.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
            return zipfile.ZipExtFile(stored, "r", member).read()  # checks the CRC
        except (zipfile.BadZipFile, zlib.error, struct.error, EOFError) as error:
            raise DamagedError(f"{member.filename} has the wrong checksum") from error
