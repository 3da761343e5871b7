"""A file beside each picture: a.txt or a.caption with one line, or a.jpg.xmp."""

# Over 100,000 files, os.path is several times as fast as pathlib.
# ruff: noqa: PTH100, PTH110, PTH118, PTH120, PTH121, PTH122, PTH123

import hashlib
import os
import shutil
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Literal

from captioner.cache import cache_folder
from captioner.errors import CaptionerError
from captioner.files import atomic_path
from captioner.output_checks import check_writable
from captioner.outputs.results import (
    Captioned,
    Existing,
    combine,
    stamp,
)
from captioner.terminal import printable

SidecarKind = Literal["txt", "caption", "xmp"]


class Sidecars:
    def __init__(
        self,
        kind: SidecarKind,
        existing: Existing,
        pictures: Sequence[str],
        progress_key: str | None,
    ) -> None:
        """`progress_key` names the settings of a job whose sidecars do not show how far it got."""
        self._kind, self._existing = kind, existing
        self._rivals = {} if kind == "xmp" else _sharing_a_stem(pictures)
        self._progress = _Progress(progress_key) if progress_key else None
        self._writable: set[str] = set()

    def wants(self, picture: str) -> bool:
        sidecar = self._path(picture)
        if rival := self._rivals.get(picture):
            raise CaptionerError(
                f"it would share {printable(sidecar)} with {printable(rival)}. Rename one of them."
            )
        if self._progress and self._progress.has(picture, sidecar):
            return False
        if self._existing == "skip" and self._is_described(picture, sidecar):
            return False
        self._old_texts(sidecar)  # a file that cannot be added to fails before the work
        folder = os.path.dirname(sidecar)
        if folder not in self._writable or os.path.exists(sidecar):
            check_writable(Path(sidecar))
            self._writable.add(folder)
        return True

    def add(self, picture: str, result: Captioned) -> None:
        sidecar = self._path(picture)
        # Asked again, since someone may have typed a caption during a long run.
        is_taken = self._existing == "skip" and self._is_described(picture, sidecar)
        if result.is_confident and not is_taken:
            _replace(Path(sidecar), self._updated(picture, sidecar, result.caption.text))
        if self._progress:
            self._progress.add(picture, sidecar)

    def finish(self, is_complete: bool) -> None:
        if self._progress and is_complete and self._existing == "overwrite":
            self._progress.forget()

    def _path(self, picture: str) -> str:
        stem = picture if self._kind == "xmp" else os.path.splitext(picture)[0]
        return f"{stem}.{self._kind}"

    def _is_described(self, picture: str, sidecar: str) -> bool:
        if self._kind != "xmp":
            return bool(_read(sidecar).decode("utf-8-sig", "replace").strip())
        from captioner.data import xmp

        return bool(xmp.read_sidecar(sidecar).description or xmp.read_embedded(picture).description)

    def _old_texts(self, sidecar: str) -> tuple[str, ...]:
        if self._kind == "xmp":
            from captioner.data import xmp

            return xmp.read_sidecar(sidecar)
        try:
            return ("" if self._existing == "overwrite" else _read(sidecar).decode("utf-8-sig"),)
        except UnicodeDecodeError as error:
            raise CaptionerError(f"{printable(sidecar)} is not UTF-8 text.") from error

    def _updated(self, picture: str, sidecar: str, caption: str) -> bytes:
        """The sidecar's content once it has the caption."""
        olds = self._old_texts(sidecar)
        if self._kind != "xmp":
            return f"{combine(_one_line(olds[0]), _one_line(caption), self._existing)}\n".encode()
        from captioner.data import xmp

        pairs = zip(olds, xmp.read_embedded(picture), strict=True)
        texts = (combine(beside or inside, caption, self._existing) for beside, inside in pairs)
        return xmp.with_texts(_read(sidecar), xmp.Texts(*texts))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return b""


def _one_line(text: str) -> str:
    return " ".join(filter(None, map(str.strip, text.splitlines())))


def _replace(sidecar: Path, content: bytes) -> None:
    # A new file need not wait for the disk: if a power cut empties it, it counts as missing.
    is_there = sidecar.exists()
    if is_there and sidecar.read_bytes() == content:
        return
    with atomic_path(sidecar.resolve() if is_there else sidecar, durable=is_there) as partial:
        partial.write_bytes(content)
        if is_there:
            shutil.copymode(sidecar, partial)


def _sharing_a_stem(pictures: Sequence[str]) -> dict[str, str]:
    """For each picture whose sidecar would also be another's, that other picture."""
    real = cache(os.path.realpath)

    def stem(picture: str) -> tuple[str, str]:
        folder, name = os.path.split(picture)
        return real(folder), os.path.splitext(name)[0]

    def loosely(picture: str) -> tuple[str, str]:
        folder, name = stem(picture)
        return folder, unicodedata.normalize("NFC", name).casefold()

    def are_one(picture: str, other: str) -> bool:
        """Stems that differ only in case are one where the file system finds either by both."""
        respelt = os.path.join(*stem(other)) + os.path.splitext(picture)[1]
        return stem(picture) == stem(other) or (
            os.path.exists(respelt) and os.path.samefile(respelt, picture)
        )

    rivals = {}
    keyed = sorted((loosely(picture), picture) for picture in pictures)
    for _, pairs in groupby(keyed, key=lambda pair: pair[0]):
        group = [picture for _, picture in pairs]
        for picture in group:
            for other in group:
                if other != picture and are_one(picture, other):
                    rivals[picture] = other
    return rivals


class _Progress:
    """The pictures that are dealt with, for as long as neither they nor their sidecars change."""

    def __init__(self, key: str) -> None:
        self._file = cache_folder("progress") / _digest(key)
        self._done = set(_read(str(self._file)).split())

    def has(self, picture: str, sidecar: str) -> bool:
        return bool(self._done) and self._mark(picture, sidecar) in self._done

    def add(self, picture: str, sidecar: str) -> None:
        with self._file.open("ab") as file:
            file.write(b"\n" + self._mark(picture, sidecar))

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    @staticmethod
    def _mark(picture: str, sidecar: str) -> bytes:
        return _digest(f"{os.path.abspath(picture)} {stamp(picture)} {stamp(sidecar)}").encode()


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()
