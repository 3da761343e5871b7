"""The file of `-o`, a table or a gallery. It is written whole, from its journal."""

import logging
import shutil
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from captioner.data.encoders import file_sha256
from captioner.errors import CaptionerError
from captioner.files import atomic_path, remove_leftovers
from captioner.labels import table_formats as formats
from captioner.labels.journal import Journal, journal_path
from captioner.labels.label import Label, Seen, Shown, remembering
from captioner.labels.migration import labels_of_0_3
from captioner.labels.request import Request, settings_key
from captioner.labels.view import BLANK, SETTINGS_FACT, View
from captioner.outputs.relative_names import RelativeNames
from captioner.scoring.wording import counted

log = logging.getLogger(__name__)

OUTPUT_SUFFIXES = (*formats.TABLE_SUFFIXES, ".html")
Listed = dict[str, Shown]  # by name, in the file's order


@contextmanager
def open_output(path: Path, request: Request) -> Iterator["OutputFile"]:
    from captioner.labels.gallery import Gallery
    from captioner.labels.table import Table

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
        facts = self._journal.facts
        existing, settings = self.request.existing, self.request.settings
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
                reason = "below the minimum confidence" if label.stamp else "that cannot be found"
                dropped[reason] += 1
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
