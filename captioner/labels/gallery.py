"""A gallery as the file of `-o`. It is never read back."""

from collections import deque
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from captioner.errors import CaptionerError
from captioner.labels.journal import Journal
from captioner.labels.label import Label, Shown
from captioner.labels.output_file import Listed, OutputFile
from captioner.labels.request import Request
from captioner.labels.view import BLANK
from captioner.outputs.gallery import (
    Tile,
    check_gallery,
    gallery_pages,
    page_number,
    thumbnail,
    write_gallery,
)
from captioner.runtime.options import cpu_cores


class Gallery(OutputFile):
    """Thumbnails are made beside the captioning, and kept in the journal by their content."""

    def __init__(self, path: Path, journal: Journal, request: Request) -> None:
        check_gallery(path, may_replace=True)
        super().__init__(path, journal, request)
        self._pool = ThreadPoolExecutor(cpu_cores())
        self._making: deque[tuple[str, Future[bytes | None]]] = deque()

    def show(self, name: str, label: Label) -> None:
        if label.digest and label.digest != self.labels.get(name, BLANK).digest:
            self._make_thumbnail(name, label.digest)
        super().show(name, label)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _make_thumbnail(self, name: str, digest: str) -> None:
        self._making.append((digest, self._pool.submit(thumbnail, Path(self.picture(name)))))
        self._collect(leaving=4 * cpu_cores())

    def _collect(self, leaving: int) -> None:
        while len(self._making) > leaving:
            digest, making = self._making.popleft()
            if jpeg := making.result():
                self._journal.put_thumbnail(digest, jpeg)

    def _is_whole(self) -> bool:
        count = sum(label.shown is not None for label in self.labels.values())
        return super()._is_whole() and all(x.exists() for x in gallery_pages(self._path, count))

    def _read_rows(self) -> None:
        if self._digest not in (self._journal.facts.get("digests") or []):
            raise CaptionerError(
                f"{self._path} is not as captioner left it, and a page cannot be read back. "
                "Move it away, or name another file."
            )

    def _write_rows(
        self, partial: Path, listed: Listed, before: Listed | None, changed: Collection[str]
    ) -> None:
        pages = None
        if before is not None and before.keys() == listed.keys():
            edited = set(changed)
            pages = {1, *(page_number(at) for at, name in enumerate(listed) if name in edited)}
        due = [name for at, name in enumerate(listed) if not pages or page_number(at) in pages]
        self._collect(leaving=0)
        self._journal.commit()
        for name in due:
            digest = self.labels[name].digest
            if digest and not self._journal.thumbnail(digest):
                self._make_thumbnail(name, digest)
        self._collect(leaving=0)
        self._journal.commit()
        if not pages:
            self._journal.keep_thumbnails({label.digest for label in self.labels.values()})
        tiles = (self._tile(name, listed[name]) for name in due)
        write_gallery(
            self._path, tiles, len(listed), title="Captions", first_page=partial, only=pages
        )

    def _tile(self, name: str, shown: Shown) -> Tile:
        label = self.labels[name]
        machine = label.machine
        notes = [text for text, _ in machine.alternatives] if machine else []
        if machine and not shown.text:
            notes.insert(0, machine.text)
        return Tile(
            self.picture(name),
            shown.text,
            machine.confidence if machine and not label.own else None,
            notes=tuple(notes),
            jpeg=self._journal.thumbnail(label.digest),
            kind=machine.kind if machine else None,
            keywords=shown.keywords,
            state="by a person" if label.own else None if shown.text else "unsure",
        )
