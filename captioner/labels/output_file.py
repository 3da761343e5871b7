"""`caption -o`: results go to a journal, from which the file is written whole."""

import hashlib
import json
import logging
import posixpath
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from captioner.data.encoders import file_sha256
from captioner.data.picture_ids import coco_id
from captioner.errors import CaptionerError
from captioner.files import atomic_path
from captioner.labels import table_formats as tables
from captioner.labels.journal import Journal, Row
from captioner.outputs.gallery import Tile, check_gallery, gallery_pages, thumbnail, write_gallery
from captioner.outputs.relative_names import RelativeNames
from captioner.outputs.results import Captioned, Existing, Settings, combine, stamp
from captioner.scoring.wording import counted

log = logging.getLogger(__name__)

OUTPUT_SUFFIXES = (*tables.TABLE_SUFFIXES, ".html")
_WAYS_OUT = "Name another file, or replace this one with --existing overwrite."


class CaptionFile:
    """The journal's facts are `settings`, `digests` (the contents that the file may have if no
    one has edited it), `shown` (a digest of the rows in it) and `is_overwriting`.
    """

    def __init__(
        self,
        path: Path,
        journal: Journal,
        settings: Settings,
        existing: Existing,
        min_confidence: float,
        pictures: Sequence[str],
    ) -> None:
        self._path, self._journal, self._existing = path, journal, existing
        self._suffix, self._min_confidence = path.suffix.lower(), min_confidence
        self._text_key = tables.text_key(self._suffix)
        self._names = RelativeNames(path.parent)
        self._settings = json.loads(settings.as_json())
        self._has_added = False
        if self._suffix == ".html":
            check_gallery(path, may_replace=True)

        before, digest = journal.fact("settings"), self._digest()
        was_deleted = digest is None and bool(journal.fact("digests"))
        is_same = before == self._settings
        # Nothing is thrown away until there is a first result to put in its place.
        if existing == "overwrite":
            self._is_fresh = not (is_same and journal.fact("is_overwriting"))
        else:
            self._is_fresh = before is None or (was_deleted and not is_same)
            if not (is_same or self._is_fresh):
                raise CaptionerError(
                    f"{path} was begun with other settings: "
                    f"{_differences(before, self._settings)}. {_WAYS_OUT}"
                )
        self._digest_at_start = digest
        if was_deleted and not self._is_fresh:
            self._keep_only(pictures)
        elif digest and existing != "overwrite":
            if self._is_fresh and existing == "skip":
                raise CaptionerError(
                    f"{path} exists, and there is no journal to say that captioner wrote it. "
                    f"{_WAYS_OUT}"
                )
            with journal.transaction():
                self._begin(digests=[])
                self._take_edits()

    def wants(self, picture: str) -> bool:
        name = self._names.of(picture)
        if not name.isascii() and any("\ud800" <= letter <= "\udfff" for letter in name):
            raise CaptionerError(f"its name is not UTF-8, which {self._path} must be. Rename it.")
        row = None if self._is_fresh else self._journal.get(name)
        if row is None:
            return True
        if row.stamp == stamp(picture) or (row.own_text and self._existing == "skip"):
            return False
        if row.own_text is None:
            self._journal.remove(name)  # it describes a picture that has since been replaced
        return True

    def add(self, picture: str, result: Captioned) -> None:
        name = self._names.of(picture)
        jpeg = thumbnail(result.path) if self._suffix == ".html" else None
        with self._journal.transaction():
            self._begin(digests=[self._digest_at_start] if self._digest_at_start else [])
            old = self._journal.get(name)
            record = old.record if old else self._identity(name)
            own_text = old.own_text if old else None
            if result.is_confident or own_text is None:
                record |= tables.table_record(self._suffix, result)
                text = combine(own_text or "", result.caption.text, self._existing)
                record[self._text_key] = text
            row = Row.of(
                name,
                record,
                stamp=stamp(picture),
                confidence=result.caption.confidence,
                own_text=own_text,
                in_file=bool(old and old.in_file),
            )
            self._journal.put(row, jpeg)
        self._has_added = True

    def finish(self, is_complete: bool) -> None:
        if self._is_fresh or not (is_complete or self._has_added):
            return
        with self._journal.transaction():
            self._take_edits()
        shown, count = hashlib.sha256(), 0
        hidden, dropped = set(), Counter[str]()
        for row in self._journal.rows():
            if reason := self._reason_to_hide(row):
                hidden.add(row.name)
                dropped[reason] += row.in_file
            else:
                shown.update(row.encoded + (row.stamp or "").encode())
                count += 1
        for reason, number in (+dropped).items():
            log.warning("%s no longer lists %s %s.", self._path, counted(number, "picture"), reason)
        is_current = [self._digest()] == self._journal.fact("digests")
        if self._suffix == ".html":
            is_current &= all(page.exists() for page in gallery_pages(self._path, count))
        if not (is_current and shown.hexdigest() == self._journal.fact("shown")):
            self._write(hidden, count, shown.hexdigest())
        if is_complete:
            self._journal.note(is_overwriting=False)

    def _reason_to_hide(self, row: Row) -> str | None:
        """A hidden row stays in the journal, so it comes back without another pass of the model."""
        if row.own_text is not None:
            return None
        if not stamp(self._names.path(row.name)):
            return "that cannot be found"
        return "below the minimum confidence" if row.confidence < self._min_confidence else None

    def _begin(self, digests: list[str]) -> None:
        if self._is_fresh:
            self._journal.clear()
            self._journal.note(
                settings=self._settings,
                digests=digests,
                shown=None,
                is_overwriting=self._existing == "overwrite",
            )
            self._is_fresh = False

    def _identity(self, name: str) -> dict[str, object]:
        if self._suffix != ".json":
            return {"file_name": name}
        image_id = coco_id(name)
        if image_id is None or self._journal.has_image_id(image_id):
            # Far above COCO's own, exact in JavaScript, and the same on every run.
            image_id = 2**52 + int(hashlib.sha256(name.encode()).hexdigest()[:12], 16)
            while self._journal.has_image_id(image_id):
                image_id += 1
        return {"image_id": image_id, "file_name": name}

    def _digest(self) -> str | None:
        """None if there is nothing in the file to lose."""
        is_there = self._path.is_file() and self._path.stat().st_size
        return file_sha256(self._path) if is_there else None

    def _keep_only(self, pictures: Sequence[str]) -> None:
        """The file was deleted: what it said of other pictures, and its edits, went with it."""
        names = set(map(self._names.of, pictures))
        with self._journal.transaction():
            for row in self._journal.rows():
                if row.name not in names or row.own_text is not None:
                    self._journal.remove(row.name)

    def _take_edits(self) -> None:
        """Make the journal agree with a file that someone has changed."""
        digest = self._digest()
        if digest is None or digest in self._journal.fact("digests"):
            return
        names = set()
        try:
            if self._suffix == ".html":
                raise CaptionerError("a gallery cannot be read back")
            for record in tables.read_table(self._path, self._suffix):
                name = posixpath.normpath(record["file_name"])
                if name in names:
                    raise CaptionerError(f"it has more than one row for {name}")
                names.add(name)
                row = self._journal.get(name)
                if not (row and tables.is_unchanged(row.record, record)):
                    text = record[self._text_key].strip()
                    self._journal.put(Row.of(name, record, own_text=text, in_file=True))
        except CaptionerError as error:
            raise CaptionerError(
                f"{self._path} holds someone's changes, which cannot be kept: {error}. {_WAYS_OUT}"
            ) from error
        for row in self._journal.rows():
            if row.in_file and row.name not in names:
                self._journal.remove(row.name)
        self._journal.note(digests=[digest], shown=None)

    def _write(self, hidden: set[str], count: int, shown: str) -> None:
        def rows() -> Iterator[Row]:
            return (row for row in self._journal.rows() if row.name not in hidden)

        with atomic_path(self._path.resolve()) as partial:
            if self._suffix == ".html":
                tiles = map(self._tile, rows())
                write_gallery(self._path, tiles, count, title="Captions", first_page=partial)
            else:
                tables.write_table(partial, self._suffix, lambda: (row.record for row in rows()))
            if self._path.exists():
                shutil.copymode(self._path, partial)
            # Noted before the file is replaced, so that it is known whenever a kill comes.
            digest = file_sha256(partial)
            self._journal.note(digests=[*self._journal.fact("digests"), digest])
        with self._journal.transaction():
            for row in self._journal.rows():
                if row.in_file == (row.name in hidden):
                    self._journal.put(row._replace(in_file=not row.in_file))
            self._journal.note(digests=[digest], shown=shown)

    def _tile(self, row: Row) -> Tile:
        record = row.record
        return Tile(
            self._names.path(row.name),
            record["text"],
            row.confidence,
            notes=tuple(other["text"] for other in record.get("alternatives", ())),
            jpeg=self._journal.thumbnail(row.name),
        )


def _differences(before: dict[str, object], now: dict[str, object]) -> str:
    return "; ".join(
        f"the {name.replace('_', ' ')} was {before.get(name)!r} and is now {now.get(name)!r}"
        for name in before | now
        if before.get(name) != now.get(name)
    )
