"""The local folder of COCO's files, which several processes may fill at once."""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import platformdirs
import requests
from filelock import FileLock, Timeout

from captioner.data.coco import transfer
from captioner.data.coco.remote_zip import RemoteZip
from captioner.data.coco.sources import Source
from captioner.errors import CaptionerError, UsageError
from captioner.files import AnyPath

logger = logging.getLogger(__name__)


class Store:
    """It has a mirror's layout. Nothing is written, not even a lock, if nothing is missing."""

    def __init__(self, data_folder: AnyPath | None, mirror: str | None) -> None:
        home = data_folder or os.environ.get("CAPTIONER_DATA")
        self.folder = Path(home or platformdirs.user_data_dir("captioner")).absolute() / "coco"
        self._mirror = mirror or os.environ.get("CAPTIONER_COCO_MIRROR")
        if self._mirror and not self._mirror.lower().startswith(("http://", "https://")):
            raise UsageError(
                f"The mirror {self._mirror!r} is not an http or https address. "
                "A copy on a disk is named with --images."
            )

    def url(self, source: Source) -> str:
        return f"{(self._mirror or source.host).rstrip('/')}/{source.path}"

    def path(self, source: Source) -> Path:
        return self.folder / source.path

    def has(self, source: Source) -> bool:
        path = self.path(source)
        return path.is_file() and source.size in (None, path.stat().st_size)

    def discard_if_damaged(self, source: Source) -> None:
        if self.has(source) and not transfer.is_intact(self.path(source), source):
            with self._locked():  # checked again, as another process may have replaced it
                if self.has(source) and not transfer.is_intact(self.path(source), source):
                    logger.warning("%s is damaged, and is fetched again.", self.path(source))
                    self.path(source).unlink()

    def fetch(self, sources: Sequence[Source], what: str) -> None:
        if all(map(self.has, sources)):
            return
        with self._locked():
            missing = [source for source in sources if not self.has(source)]
            for source in missing:
                if self.path(source).exists():  # cut short, as by a copy that was stopped
                    self.path(source).replace(transfer.partial_path(self.path(source)))
            if missing:
                left = [(s.size or 0) - transfer.bytes_received(self.path(s)) for s in missing]
                self._announce(what, sum(max(0, size) for size in left))
            for source in missing:
                transfer.download(self.url(source), source, self.path(source))

    def fetch_members(self, archive: Source, names: Sequence[str]) -> list[Path]:
        """Single pictures out of an archive that is not here."""
        folder = self.folder / "pictures"
        targets = {name: folder / name.rpartition("/")[2] for name in names}
        if not all(target.exists() for target in targets.values()):
            with self._locked(), requests.Session() as session:
                if missing := {name: path for name, path in targets.items() if not path.exists()}:
                    assert archive.size is not None
                    remote = RemoteZip(session, self.url(archive), archive.size)
                    what = f"{len(missing):,} of the pictures in {archive.name}"
                    self._announce(what, sum(map(remote.size_of, missing)))
                    folder.mkdir(exist_ok=True)
                    remote.extract(missing)
        return list(targets.values())

    def _announce(self, what: str, size: int) -> None:
        free = shutil.disk_usage(self.folder).free
        if size > free:
            raise CaptionerError(
                f"There is no room for {what}: {_amount(size)} are needed, and {self.folder} has "
                f"{_amount(free)} free. Set CAPTIONER_DATA to a folder on another disk, "
                "or fetch fewer pictures with --limit."
            )
        amounts = f" ({_amount(size)} to fetch and to store; {_amount(free)} free)" if size else ""
        logger.info("Downloading %s to %s%s.", what, self.folder, amounts)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".lock")
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            logger.info("Waiting for another process that is downloading to %s.", self.folder)
            held = lock.acquire()
        with held:
            yield


def _amount(size: int) -> str:
    unit, scale = ("GB", 1e9) if size >= 1e9 else ("MB", 1e6) if size >= 1e6 else ("kB", 1e3)
    return f"{size / scale:.1f} {unit}"
