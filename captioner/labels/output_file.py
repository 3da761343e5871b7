"""The file of `-o`, a table or a gallery. It is written whole, from its journal."""

import hashlib
import logging
import posixpath
import shutil
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from msgspec.structs import replace

from captioner.data.encoders import file_sha256
from captioner.data.picture_ids import coco_id
from captioner.errors import CaptionerError
from captioner.files import atomic_path, remove_leftovers
from captioner.labels import table_formats as formats
from captioner.labels.journal import Journal, journal_path
from captioner.labels.label import Label, Seen, Shown, remembering, tidy
from captioner.labels.migration import labels_of_0_3
from captioner.labels.request import Request, settings_key
from captioner.labels.view import BLANK, SETTINGS_FACT, View
from captioner.outputs.gallery import (
    Tile,
    check_gallery,
    gallery_pages,
    page_number,
    thumbnail,
    write_gallery,
)
from captioner.outputs.relative_names import RelativeNames
from captioner.outputs.results import Record, caption_record
from captioner.runtime.options import cpu_cores
from captioner.scoring.wording import counted

log = logging.getLogger(__name__)

OUTPUT_SUFFIXES = (*formats.TABLE_SUFFIXES, ".html")
Listed = dict[str, Shown]  # by name, in the file's order


@contextmanager
def open_output(path: Path, request: Request) -> Iterator["OutputFile"]:
    kind = Gallery if path.suffix.lower() == ".html" else Table
    with (
        closing(Journal(journal_path(path), is_held=True)) as journal,
        closing(kind(path, journal, request)) as view,
    ):
        yield view


class OutputFile(View):
    """Among the journal's facts, `digests` are the contents that the file may have if no one has
    edited it, and `shown` says how it lists the labels, or is null if they have changed since.
    """

    lists_pictures = True

    def __init__(self, path: Path, journal: Journal, request: Request) -> None:
        super().__init__(request)
        self._path, self._journal, self._suffix = path, journal, path.suffix.lower()
        self._names = RelativeNames(path.parent)
        self._of_this_run: set[str] = set()
        self._rows: dict[str, Seen] | None = None  # the file's, if someone has changed it
        self._edited: list[str] = []
        # Kept between edits: what the file last listed, in order, and the labels changed since.
        self._listed: Listed | None = None
        self._changed: set[str] = set()
        self._has_news = False  # whether an unfinished run has anything to write
        self._digest = self._digest_now()
        self._starts_over = request.existing == "overwrite" or self._digest is None
        facts = journal.facts
        self.settings = {
            name.removeprefix(SETTINGS_FACT): stored
            for name, stored in facts.items()
            if name.startswith(SETTINGS_FACT)
        }
        self.labels = journal.labels()
        if not self.labels and (stored := facts.get("settings")):
            self.settings[settings_key(stored)] = stored
            for name, label in labels_of_0_3(journal, formats.text_key(self._suffix)):
                self.put(name, label)
        self._has_news = False
        self._check_request()
        try:
            self._look()
        except CaptionerError:
            if request.existing != "overwrite":
                raise
        remove_leftovers(str(path.resolve().parent))

    def _check_request(self) -> None:
        facts, existing, settings = (
            self._journal.facts,
            self.request.existing,
            self.request.settings,
        )
        if self._digest and not facts and existing == "skip" and settings:
            self._read_rows()  # no use in offering to adopt what cannot be read
            raise CaptionerError(
                f"{self._path} exists, and there is no journal to say that captioner wrote it. "
                "Name another file, or adopt its rows as a person's with --existing keep."
            )
        is_strict = self._digest and existing in ("skip", "append", "prepend")
        stored = facts.get("settings")
        if is_strict and settings and stored and (changes := settings.changes_from(stored)):
            raise CaptionerError(
                f"{self._path} was begun with other settings: {'; '.join(changes)}. "
                "--existing renew brings the machine's captions up to date and keeps a person's; "
                "--existing keep only adds what is missing."
            )

    def name(self, picture: str) -> str:
        name = self._names.of(picture)
        if self._starts_over:
            self._of_this_run.add(name)
        return name

    def picture(self, name: str) -> str:
        return self._names.path(name)

    def where(self, name: str) -> str:
        return str(self._path)

    def is_settled(self, name: str, label: Label) -> bool:
        if self._rows is None:
            return self._digest is not None and label.shown is not None
        return name in self._rows and _agrees(self._rows[name], label)

    def is_empty(self, name: str) -> bool:
        return name.isascii() and name not in self.labels and name not in (self._rows or ())

    def journals(self) -> Iterable[Journal]:
        return [self._journal]

    def read(self, name: str) -> Seen | None:
        if not name.isascii() and any("\ud800" <= letter <= "\udfff" for letter in name):
            raise CaptionerError(f"its name is not UTF-8, which {self._path} must be. Rename it.")
        if self._rows and name in self._rows:
            return self._rows[name]
        label = self.labels.get(name, BLANK)
        # A row that is gone takes nothing with it. Its machine caption is still only a stored one.
        is_gone = self._rows is not None or self._digest is None
        if label.shown is None or (is_gone and not (label.own or label.cells)):
            return None
        return Seen(label.shown.text, label.shown.keywords, cells=label.cells)

    def check(self, name: str) -> None:
        """The file was checked as a whole."""

    def put(self, name: str, label: Label) -> None:
        if (old := self.labels.get(name, BLANK)) != label:
            self._has_news |= label.is_redone > old.is_redone or any(
                getattr(label, key) != getattr(old, key) for key in ("machine", "history", "votes")
            )
            self.labels[name] = label
            if self._listed is not None:
                self._changed.add(name)
            self._journal.put(name, label)
            self._journal.note(shown=None)

    def show(self, name: str, label: Label) -> None:
        if label.join and (text := label.counting().text) != label.own:
            label = remembering(label, text)
        self.put(name, label)

    def commit(self) -> None:
        if self.labels:
            self._journal.note(**{SETTINGS_FACT + key: x for key, x in self.settings.items()})
            if self._has_news or "settings" not in self._journal.facts:
                self._note_settings()
            self._journal.commit()

    def _note_settings(self) -> None:
        if self.request.settings:
            self._journal.note(settings=self.request.settings.stored)

    def close(self) -> None:
        """The journal is closed by whoever opened it."""

    def changed_pictures(self) -> list[str]:
        if (digest := self._digest_now()) != self._digest:
            before, self._digest = self._digest, digest
            try:
                self._look()
            except (CaptionerError, OSError):
                self._digest = before  # or the next save would take the file for its own
                raise
        edited, self._edited = self._edited, []
        return edited

    def save(self, *, is_complete: bool) -> bool:
        request, journal = self.request, self._journal
        if request.settings and not (is_complete or self._has_news):
            return True
        if is_complete and self._starts_over:
            self._drop_other_pictures()
        if request.settings:
            journal.note(listing=[request.min_confidence, request.list_unsure])
        listing = journal.facts.get("listing") or [0, False]
        is_current = journal.facts.get("shown") == listing and self._is_whole()
        if not is_current and not self._write(*listing):
            return False
        if is_complete:
            self._note_settings()
        journal.note(shown=listing)
        journal.commit()
        return True

    def _check_unedited(self) -> None:
        if self._digest_now() != self._digest:
            raise InterruptedError

    def _drop_other_pictures(self) -> None:
        """They go with a deleted file, but a person's work only with one that is overwritten."""
        is_asked = self.request.existing == "overwrite" and self._has_news
        for name in self.labels.keys() - self._of_this_run:
            label = self.labels[name]
            if is_asked or not (self._digest or label.history or label.votes or label.cells):
                del self.labels[name]
                self._journal.put(name, None)
                self._journal.note(shown=None)

    def _is_whole(self) -> bool:
        return self._rows is None and self._digest is not None

    def _digest_now(self) -> str | None:
        """None if there is nothing in the file to lose."""
        is_there = self._path.is_file() and self._path.stat().st_size
        return file_sha256(self._path) if is_there else None

    def _look(self) -> None:
        self._rows, self._edited, self._listed = None, [], None
        digests = self._journal.facts.get("digests") or []
        # With two, a kill came while the file was replaced, and the labels may lag behind it.
        if self._digest and digests != [self._digest]:
            self._rows = self._read_rows()
            rows = (self._rows or {}).items()
            self._edited = [
                name for name, x in rows if not _agrees(x, self.labels.get(name, BLANK))
            ]

    def _write(self, min_confidence: float, list_unsure: bool) -> bool:
        before, self._listed = self._listed, None
        names = sorted(self.labels if before is None else self._changed)
        listed = dict(before or {})
        dropped = Counter[str]()
        for name in names:
            label = self.labels[name]
            shown = label.counting(min_confidence)
            # A row of a person's for a picture that was never seen stays too.
            is_theirs = label.own or (label.cells and not (label.digest or label.machine))
            has_content = shown.text or label.tags or (list_unsure and label.machine)
            if is_theirs or (label.stamp and has_content):
                listed[name] = shown
                continue
            listed.pop(name, None)
            if label.shown and label.machine:
                dropped[
                    "below the minimum confidence" if label.stamp else "that cannot be found"
                ] += 1
        if before is not None and any(name in listed and name not in before for name in names):
            listed = {name: listed[name] for name in sorted(listed)}
        self.commit()
        if not self.request.settings and self._says_already(listed):
            return True
        try:
            with atomic_path(self._path.resolve(), last_check=self._check_unedited) as partial:
                self._write_rows(partial, listed, before, names)
                if self._path.exists():
                    shutil.copymode(self._path, partial)
                # Noted before the file is replaced, so that it is known whenever a kill comes.
                digest = file_sha256(partial)
                self._journal.note(digests=[*(self._journal.facts.get("digests") or []), digest])
                self._journal.commit()
        except InterruptedError:
            return False
        for name in names:
            if (label := self.labels[name]).shown != listed.get(name):
                self.put(name, replace(label, shown=listed.get(name)))
        self._listed, self._changed = None if self.request.settings else listed, set()
        self._digest, self._rows = digest, None
        self._journal.note(digests=[digest])
        for reason, number in dropped.items():
            log.warning("%s no longer lists %s %s.", self._path, counted(number, "picture"), reason)
        return True

    def _says_already(self, listed: Listed) -> bool:
        """A table that a person saved is not written again only for having been looked at."""
        if self._rows is None:
            return not (listed or self._digest)
        return listed.keys() <= self._rows.keys() and all(
            Shown(seen.text, seen.keywords or ()) == listed.get(name, Shown())
            for name, seen in self._rows.items()
        )

    @abstractmethod
    def _read_rows(self) -> dict[str, Seen] | None:
        """None if the file is known to say what the labels do."""

    @abstractmethod
    def _write_rows(
        self, partial: Path, listed: Listed, before: Listed | None, changed: Collection[str]
    ) -> None:
        """`before` is what the last call listed, if only the `changed` names differ from that."""


def _agrees(seen: Seen, label: Label) -> bool:
    shown = label.shown
    if shown is None or seen.text != shown.text or seen.cells != label.cells:
        return False
    return seen.keywords in (None, shown.keywords)


class Table(OutputFile):
    """Between edits it keeps its lines, so that one edit costs little more than a file's copy."""

    _writer: formats.TableWriter
    _lines: dict[str, str]
    _ids: dict[str, object]
    _has_keywords: bool

    def _read_rows(self) -> dict[str, Seen]:
        rows: dict[str, Seen] = {}
        try:
            style, records = formats.read_table(self._path, self._suffix)
            for record in records:
                name = posixpath.normpath(record.pop("file_name"))
                if posixpath.isabs(name) or Path(name).drive:
                    name = self._names.of(name)
                seen = self._seen(name, record)
                if rows.setdefault(name, seen) != seen:
                    raise CaptionerError(f"{self._path}: it has different rows for {name}")
        except CaptionerError as error:
            raise CaptionerError(
                f"{str(error).rstrip('.')}. It is left as it is: mend it, or name another file."
            ) from error
        if style.headings:
            self._journal.note(style=asdict(style))
        return rows

    def _seen(self, name: str, record: Record) -> Seen:
        text = tidy(record.pop(formats.text_key(self._suffix)))
        keywords = record.pop("keywords", None)
        is_ours = self.labels.get(name, BLANK).machine_texts
        cells = {
            key: value
            for key, value in record.items()
            if value != "" and not (is_ours and formats.MACHINE_KEY.fullmatch(key))
        }
        if self._suffix == ".json" and cells.get("image_id") in (coco_id(name), _derived_id(name)):
            cells.pop("image_id", None)
        return Seen(text, None if keywords is None else tuple(keywords), cells=cells or None)

    def _write_rows(
        self, partial: Path, listed: Listed, before: Listed | None, changed: Collection[str]
    ) -> None:
        if before is None or not self._update_lines({x: listed[x] for x in changed if x in listed}):
            facts = self._journal.facts
            self._has_keywords = any(shown.keywords for shown in listed.values())
            self._has_keywords |= bool(facts.get("settings", {}).get("keywords"))
            self._ids = {}
            self._give_ids(listed)
            style = formats.TableStyle(**facts.get("style") or {})
            self._writer = formats.TableWriter(self._suffix, self._records(listed), style)
            lines = map(self._writer.line, self._records(listed))
            if self.request.settings:  # no edit follows
                self._writer.write(partial, lines)
                return
            self._lines = dict(zip(listed, lines, strict=True))
        self._writer.write(partial, map(self._lines.__getitem__, listed))

    def _update_lines(self, changed: Listed) -> bool:
        """False if the other rows have to change too."""
        self._give_ids(changed)
        for (name, shown), record in zip(changed.items(), self._records(changed), strict=True):
            lacks_keywords = shown.keywords and not self._has_keywords
            if lacks_keywords or not self._writer.has_columns_for(record):
                return False
            self._lines[name] = self._writer.line(record)
        return True

    def _records(self, listed: Listed) -> Iterator[Record]:
        text_key = formats.text_key(self._suffix)
        for name, shown in listed.items():
            label = self.labels[name]
            record: Record = {"image_id": self._ids[name]} if self._ids else {}
            record["file_name"] = name
            keywords = shown.keywords if self._has_keywords else None
            caption = label.machine.as_caption() if label.machine else None
            record |= caption_record(text_key, shown.text, keywords, caption)
            if label.cells:
                record |= {key: value for key, value in label.cells.items() if key not in record}
            yield record

    def _give_ids(self, listed: Listed) -> None:
        """Each is unique. Those that a person gave come first, then the rows already there."""
        ids, labels = self._ids, self.labels
        new = [name for name in listed if name not in ids] if self._suffix == ".json" else []
        taken = set(map(str, ids.values() if new else ()))
        for name in sorted(new, key=lambda x: (not labels[x].cells, not labels[x].shown)):
            given = (labels[name].cells or {}).get("image_id")
            image_id = coco_id(name) if given is None else given
            if image_id is None or str(image_id) in taken:
                image_id = _derived_id(name)
                while str(image_id) in taken:
                    image_id += 1
            ids[name] = image_id
            taken.add(str(image_id))


def _derived_id(name: str) -> int:
    """Far above COCO's own, exact in JavaScript, and the same on every run."""
    return 2**52 + int(hashlib.sha256(name.encode()).hexdigest()[:12], 16)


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
