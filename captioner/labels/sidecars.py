"""A file beside each picture, and a journal in each folder to say whose its texts are."""

# Over 100,000 files, os.path is several times as fast as pathlib.
# ruff: noqa: PTH110, PTH114, PTH123

import math
import os
import shutil
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from captioner.errors import CaptionerError
from captioner.files import atomic_path, remove_leftovers
from captioner.labels.following import stamp
from captioner.labels.journal import Journal
from captioner.labels.label import Label, Seen, Shown, joined, noticed, remembering, tidy
from captioner.labels.request import Request, SidecarKind
from captioner.labels.sidecar_folder import SidecarFolder, stem
from captioner.labels.view import BLANK, SETTINGS_FACT, EditedMeanwhile, UnreadableText, View
from captioner.output_checks import check_writable
from captioner.outputs.relative_names import split_lead
from captioner.terminal import printable


def open_sidecars(kind: SidecarKind, pictures: Sequence[str], request: Request) -> "Sidecars":
    if kind.startswith("xmp"):
        from captioner.labels.xmp_sidecars import XmpSidecars

        return XmpSidecars(kind, pictures, request)
    return TextSidecars(kind, pictures, request)


def folder_journal(lead: str, kind: str) -> Journal:
    return Journal(Path(f"{lead}.captioner-{kind.partition('-')[0]}.journal"), is_held=False)


class Sidecars(View):
    """A picture's name here is its path, with one spelling for each folder."""

    lists_pictures = False

    def __init__(self, kind: SidecarKind, pictures: Sequence[str], request: Request) -> None:
        super().__init__(request)
        self._kind = kind
        self._folders: dict[str, SidecarFolder] = {}  # by every spelling of their leads
        self._journals: dict[str, Journal] = {}
        self._unsaved: set[str] = set()
        self._overtaken: set[str] = set()  # names whose labels another run changed first
        self._writable: set[str] = set()
        self._respelt: dict[str, str] = {}
        self._last_read = "", ""  # a name, and its sidecar's stamp just before
        by_real_path: dict[str, SidecarFolder] = {}
        for picture in pictures:
            lead, base = split_lead(picture)
            if (folder := self._folders.get(lead)) is None:
                if (real := os.path.realpath(lead)) not in by_real_path:
                    by_real_path[real] = self._open(lead)
                folder = self._folders[lead] = by_real_path[real]
            folder.pictures.append(base)
            if folder.lead != lead:
                self._respelt[picture] = folder.lead + base

    def _open(self, lead: str) -> SidecarFolder:
        folder = SidecarFolder(lead)
        journal = self._journals[lead] = folder_journal(lead, self._kind)
        self.labels |= journal.labels(lead)
        self.settings |= {k.removeprefix(SETTINGS_FACT): x for k, x in journal.facts.items()}
        remove_leftovers(lead, folder.names)
        return folder

    def name(self, picture: str) -> str:
        return self._respelt.get(picture, picture)

    def picture(self, name: str) -> str:
        return name

    def where(self, name: str) -> str:
        lead, base = split_lead(name)
        return lead + self._sidecar(self._folders[lead], base)

    def is_settled(self, name: str, label: Label) -> bool:
        try:
            now = stamp(self.where(name))
        except CaptionerError:
            return False
        if now or label.file_stamp:
            return now == label.file_stamp
        is_left_out = label.is_withheld and not (label.own or label.shown or self.request.settings)
        return is_left_out or self._needs_no_file(label)

    def is_touched(self, name: str) -> bool:
        try:
            return stamp(self.where(name)) != self.labels.get(name, BLANK).file_stamp
        except CaptionerError:
            return False

    def journals(self) -> Iterable[Journal]:
        return self._journals.values()

    def _needs_no_file(self, label: Label) -> bool:
        return False

    def read(self, name: str) -> Seen | None:
        self._last_read = name, stamp(self.where(name))
        return self._read(name)

    def check(self, name: str) -> None:
        path, lead = self.where(name), split_lead(name)[0]
        if os.path.islink(path) and not os.path.exists(path):
            raise CaptionerError(f"{printable(path)} is a link to a file that is not there.")
        if lead not in self._writable or os.path.exists(path):
            check_writable(Path(path))
            self._writable.add(lead)

    def put(self, name: str, label: Label) -> None:
        if (old := self.labels.get(name)) != label:
            if old and (label.history, label.votes) != (old.history, old.votes):
                label = replace(label, file_stamp="")
            self._keep(name, label)

    def _keep(self, name: str, label: Label) -> None:
        lead, base = split_lead(name)
        journal = self._journals[lead]
        journal.put(base, label, replacing=self.labels.get(name))
        self.labels[name] = label
        if label.machine and (stored := self.settings.get(label.machine.settings)):
            journal.note(**{SETTINGS_FACT + label.machine.settings: stored})
        self._unsaved.add(lead)

    def show(self, name: str, label: Label) -> None:
        if self.request.settings:
            # A caption that is there stays, whatever the minimum confidence has become.
            is_there = label.machine and label.shown and label.machine.text in label.shown.text
            is_unsure = label.is_unsure(self.request.min_confidence)
            label = replace(label, is_withheld=is_unsure and not is_there)
        is_left_out = label.is_withheld and not label.is_approved
        shown = self._rendered(label, math.inf if is_left_out else 0)
        if shown.text not in ("", label.own, *label.machine_texts):
            label = remembering(label, shown.text)
        path = self.where(name)
        before = self._last_read[1] if self._last_read[0] == name else stamp(path)
        content = self._content(name, label, shown)
        if content is None and label.is_approved and label.own != self.labels.get(name, BLANK).own:
            self._record(name, label)  # the file does not show it
        if content is not None:
            self.check(name)
            self._record(name, label)  # first, or after a kill the text would pass for a person's
            _replace(Path(path), content, before)
            before = stamp(path)
            self._last_read = name, before
        label = replace(label, shown=shown if shown != Shown() else None, file_stamp=before)
        if label != self.labels.get(name):
            self._keep(name, label)

    def _record(self, name: str, label: Label) -> None:
        self._overtaken.discard(name)
        self._keep(name, replace(label, file_stamp=""))
        self.commit()
        if name in self._overtaken:
            raise EditedMeanwhile("Another run changed its caption meanwhile.")

    def commit(self) -> None:
        while self._unsaved:
            lead = self._unsaved.pop()
            if os.access(lead or os.curdir, os.W_OK):  # a read-only archive can still be read
                for base, theirs in self._journals[lead].commit().items():
                    self.labels[lead + base] = theirs
                    self._overtaken.add(lead + base)

    def save(self, *, is_complete: bool) -> bool:
        self.commit()
        overtaken, self._overtaken = self._overtaken, set()
        return not overtaken

    def _refuse_sharing(self, folder: SidecarFolder, base: str, sidecar: str) -> str:
        if rival := folder.rival(base):
            raise CaptionerError(
                f"it would share {printable(folder.lead + sidecar)} with "
                f"{printable(folder.lead + rival)}. Rename one of them."
            )
        return sidecar

    @abstractmethod
    def _sidecar(self, folder: SidecarFolder, base: str) -> str:
        """The name of the sidecar that exists, else of the one to write."""

    @abstractmethod
    def _read(self, name: str) -> Seen | None: ...

    def _rendered(self, label: Label, min_confidence: float) -> Shown:
        return label.counting(min_confidence)

    @abstractmethod
    def _content(self, name: str, label: Label, shown: Shown) -> bytes | None:
        """What the sidecar must hold: None to leave it, empty to remove it."""


class TextSidecars(Sidecars):
    """Keywords are part of the text here, so a sidecar that was edited is a person's as a whole."""

    def __init__(self, kind: SidecarKind, pictures: Sequence[str], request: Request) -> None:
        super().__init__(kind, pictures, request)
        self._suffix = f".{kind}"
        self._labels_of = cache(lambda lead, kind: folder_journal(lead, kind).labels())

    def wants_keywords(self) -> bool:
        return False

    def is_empty(self, name: str) -> bool:
        lead, base = split_lead(name)
        folder = self._folders[lead]
        return name not in self.labels and not (folder.has_text_for(base) or folder.rival(base))

    def _read(self, name: str) -> Seen | None:
        if text := self._text(self.where(name)):
            return Seen(text)
        if text := self._hidden_text(name):
            return Seen(text, is_inherited=True)
        return None

    def _text(self, path: str) -> str:
        content = _read_bytes(path)
        try:
            return tidy(content.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            if self.request.existing == "overwrite":
                return ""
            raise UnreadableText(f"{printable(path)} is not UTF-8 text.") from error

    def _hidden_text(self, name: str) -> str:
        """A person's text in a.caption, which `train` would pass over for a new a.txt."""
        lead, base = split_lead(name)
        folder = self._folders[lead]
        other = folder.find(base, ".caption") or folder.find(stem(base), ".caption")
        if self._kind != "txt" or not other:
            return ""
        label = self._labels_of(lead, "caption").get(base, BLANK)
        return noticed(label, Seen(self._text(lead + other))).own

    def _sidecar(self, folder: SidecarFolder, base: str) -> str:
        suffix = self._suffix
        if (whole := base + suffix) in folder.names:  # `train` takes a.jpg.txt first
            return whole
        usual = stem(base) + suffix
        if usual not in folder.names:
            if other := folder.find(base, suffix):
                return other
            usual = folder.find(stem(base), suffix) or usual
        return self._refuse_sharing(folder, base, usual)

    def _rendered(self, label: Label, min_confidence: float) -> Shown:
        shown = label.counting(min_confidence)
        text = shown.text
        has_keywords = label.machine and label.machine.keywords and not label.is_typed_whole
        keywords = shown.keywords if has_keywords else label.tags
        # Approving a caption leaves its file as it is.
        is_reworded = label.own and (label.is_typed_here or label.join or not label.is_approved)
        if is_reworded:
            start, line_end, line = text.rpartition("\n")
            for keyword in keywords:
                line = joined(line, keyword, "append")
            text = start + line_end + line
        elif label.is_keywords_only:
            prefix, suffix = (x.strip(" ,") for x in label.affixes or ("", ""))
            text = ", ".join(filter(None, (prefix, *keywords, suffix))) or label.own
        elif keywords and (text or label.is_tagged):
            text = ", ".join(filter(None, (text.removesuffix("."), *keywords)))
        return Shown(text if label.own else " ".join(text.splitlines()))

    def _content(self, name: str, label: Label, shown: Shown) -> bytes | None:
        if shown.text == (label.shown.text if label.shown else ""):
            return None
        if not shown.text:
            return b""
        old = _read_bytes(self.where(name))
        return f"{shown.text}\n".replace("\n", "\r\n" if b"\r\n" in old.strip() else "\n").encode()


def _read_bytes(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return b""


def _replace(sidecar: Path, content: bytes, expected_stamp: str) -> None:
    if not content and not sidecar.is_symlink():
        sidecar.unlink(missing_ok=True)
        return

    def check_unedited() -> None:
        if stamp(str(sidecar)) != expected_stamp:
            raise EditedMeanwhile(f"{printable(str(sidecar))} was edited meanwhile, and is kept.")

    # A new file need not wait for the disk: if a power cut empties it, it counts as missing.
    is_there = bool(expected_stamp)
    target = sidecar.resolve() if is_there else sidecar
    with atomic_path(target, durable=is_there, last_check=check_unedited) as partial:
        partial.write_bytes(content)
        if is_there:
            shutil.copymode(sidecar, partial)
