"""Keeps each label with its picture's content, through renaming, copying and replacing."""

# Over 100,000 files, os.path is several times as fast as pathlib.
# ruff: noqa: PTH116, PTH119, PTH123

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from captioner.errors import CaptionerError
from captioner.features.stream import map_batches
from captioner.labels.label import Label, Seen, noticed, remembering, with_machine, with_own
from captioner.labels.view import BLANK, View


def stamp(path: str) -> str:
    """Changes when the file does, and starts with its size. Empty if there is no file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def content_digest(path: str) -> str:
    """Starts with the file's size. Empty if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            digest = hashlib.sha256()
            while block := file.read(1 << 18):
                digest.update(block)
            return f"{file.tell()}:{digest.hexdigest()[:24]}"
    except OSError:
        return ""


class Contents:
    """The pictures' digests, each found at most once in a run."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}

    def load(self, pictures: Iterable[str]) -> None:
        if unknown := [picture for picture in pictures if picture not in self._digests]:
            digests = map_batches(lambda batch: list(map(content_digest, batch)), unknown, "cpu")
            self._digests.update(zip(unknown, digests, strict=True))

    def get(self, picture: str) -> str:
        return self._digests.get(picture, "")


def follow(view: View, changed: Mapping[str, tuple[str, str]], contents: Contents) -> None:
    """Give labels to the names whose stamp has `changed`. Each has its picture and that stamp."""
    # A file is read only if some label is of content of its size.
    sizes = {_size(label.digest) for label in view.labels.values() if label.digest}
    contents.load(picture for picture, now in changed.values() if now and _size(now) in sizes)
    holders: dict[str, list[str]] = defaultdict(list)
    for name, label in view.labels.items():
        if label.digest:
            holders[label.digest].append(name)
    # Version 0.3 kept a size and a time in the place of a digest. A rename keeps both.
    digests = {
        name: old if (old := now.rpartition(":")[0]) in holders else contents.get(picture)
        for name, (picture, now) in changed.items()
    }
    moves = _LabelMoves(view, digests, holders)
    labels = {name: moves.label_for(name, now) for name, (_, now) in changed.items()}
    for name in moves.given_away:
        # What is left knows only the old text, so that nobody is taken to have typed that anew.
        if name not in moves.donors:
            label = moves.current(name)
            now = changed[name][1] if name in changed else ""
            left = replace(with_machine(with_own(label, ""), None), votes=(), cells=None, digest="")
            labels[name] = replace(left, stamp=now, file_stamp="")
    for name, text in moves.strays.items():
        labels[name] = remembering(labels[name], text)
    for name, label in labels.items():
        if label is not BLANK:
            picture, now = changed.get(name, ("", ""))
            view.put(name, replace(label, digest=contents.get(picture)) if now else label)


def _size(stamp_or_digest: str) -> str:
    return stamp_or_digest.partition(":")[0]


class _LabelMoves:
    """Finds for each name the label, its donor, that was another name's with the same content."""

    def __init__(
        self, view: View, digests: Mapping[str, str], holders: Mapping[str, list[str]]
    ) -> None:
        self._view, self._digests = view, digests
        self._current: dict[str, Label] = {}
        self._carried: set[str] = set()  # names whose row or sidecar came with their picture
        self.donors: dict[str, str] = {}
        arrivals = defaultdict(list)
        for name, digest in digests.items():
            if digest in holders:
                arrivals[digest].append(name)
        for digest, names in arrivals.items():
            if names != holders[digest]:
                self._pair(names, holders[digest], digest)
        self.strays = dict(self._stray_captions())
        self._carried.update(name for name in self.donors if self._came_along(name))
        self.given_away = {donor for donor in self.donors.values() if self._has_left(donor)}
        # A text that finds its new place taken stays where it is, and so takes that place in turn.
        waiting = list(self.donors)
        while waiting:
            donor = self.donors.get(name := waiting.pop())
            is_taken = donor in self.given_away and self._keeps_own(name)
            if donor and is_taken and self.current(donor).own not in ("", self.current(name).own):
                self.given_away.remove(donor)
                waiting.append(donor)

    def current(self, name: str) -> Label:
        """With any edit that was made under that name."""
        if name not in self._current:
            labels = self._view.labels
            label = labels.get(name, BLANK)
            if name not in self._carried and (seen := self._read(name)):
                donor = labels.get(self.donors.get(name, ""), BLANK)
                label = noticed(label, seen, (*donor.machine_texts, self.strays.get(name, "")))
            self._current[name] = label
        return self._current[name]

    def _came_along(self, name: str) -> bool:
        """Whether the row or sidecar under the name is its donor's, perhaps edited since."""
        labels, donor, seen = self._view.labels, self.donors[name], self._read(name)
        before, theirs = labels.get(name, BLANK).shown, labels[donor].shown
        if not (seen and seen.text and theirs) or (before and before.text == seen.text):
            return False
        return seen.text == theirs.text or not (before or name in self.strays or self._read(donor))

    def _stray_captions(self) -> Iterator[tuple[str, str]]:
        """Machine texts that have left one name for another, perhaps without their picture."""
        labels, places = self._view.labels, defaultdict(list)
        for name, label in labels.items():
            if label.shown and label.shown.text in label.machine_texts and not label.own:
                places[label.shown.text].append(name)

        @cache
        def has_moved(text: str) -> bool:
            return any(not (x := self._read(name)) or x.text != text for name in places[text])

        for name, digest in self._digests.items() if places else ():
            here = labels.get(name, BLANK)
            if digest and digest == here.digest:
                continue
            seen = self._read(name)
            if seen and not (here.shown and here.shown.text == seen.text) and has_moved(seen.text):
                yield name, seen.text

    def label_for(self, name: str, now: str) -> Label:
        here = self._view.labels.get(name, BLANK)
        if name not in self.donors:
            if here is BLANK:
                return here
            is_replaced = bool(now) and (not here.digest or self._digests[name] != here.digest)
            return replace(here, stamp=now, is_stale=here.is_stale or is_replaced, file_stamp="")
        here, donor = self.current(name), self.current(self.donors[name])
        written = tuple(dict.fromkeys((*donor.written, *here.machine_texts)))
        if self._keeps_own(name):
            donor = replace(here, machine=donor.machine, is_stale=donor.is_stale)
        elif name not in self._carried:
            cells = donor.cells or (None if name in self.given_away else here.cells)
            donor = replace(donor, shown=here.shown, cells=cells)
        return replace(donor, stamp=now, written=written, file_stamp="")

    def _pair(self, names: list[str], holders: list[str], digest: str) -> None:
        """A label that has lost its file goes to its namesake, else to any file with its content.

        One that has not is only shared with a namesake, as `cp -r` makes them.
        """
        left = {holder: None for holder in holders if self._has_left(holder)}
        namesakes = {os.path.basename(holder): holder for holder in left}
        new = [name for name in names if self._view.labels.get(name, BLANK).digest != digest]
        for name in new:
            if (namesake := namesakes.pop(os.path.basename(name), None)) is not None:
                self.donors[name] = namesake
                del left[namesake]
        waiting = sorted(left, key=lambda holder: bool(self._view.labels[holder].own))
        originals = {os.path.basename(holder): holder for holder in holders}
        for name in new:
            if name not in self.donors:
                donor = waiting.pop() if waiting else originals.get(os.path.basename(name))
                if donor is not None:
                    self.donors[name] = donor

    def _has_left(self, name: str) -> bool:
        """Whether the content that the name's label is of is no longer under that name."""
        if name in self._digests:
            return self._digests[name] != self._view.labels[name].digest
        return not stamp(self._view.picture(name))

    def _keeps_own(self, name: str) -> bool:
        """A person's text stays with a name, as on a retouched photo, unless it has a new place."""
        return (
            name not in self._carried
            and name not in self.given_away
            and bool(self.current(name).own)
        )

    def _read(self, name: str) -> Seen | None:
        with suppress(CaptionerError, OSError):  # named later, if its picture is in the run
            return self._view.read(name)
        return None
