"""One sitting of review: a person's edits, applied to the labels, and the way back from each."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from captioner.data.garbage import no_garbage_collection
from captioner.errors import CaptionerError
from captioner.labels.label import Label, Shown
from captioner.labels.label_set import LabelSet, ends_the_run, open_labels
from captioner.labels.request import SidecarKind
from captioner.review import edits
from captioner.review.listing import Filter, ReviewList
from captioner.review.replacing import Replacement

_UNDO_STEPS = 1000
_MANY = 10_000  # pictures, whose files take long enough to check that the page should come first
Edit = Callable[[LabelSet, str], list[Label]]  # of one picture; returns its copies as they were
Step = dict[int, tuple[list[Label], list[Label]]]  # each picture's copies before and after
Plan = tuple[int, dict[int, tuple[Shown, Shown]]]  # a ticket for `replace`, and what it will do


@dataclass
class Outcome:
    changed: list[int] = field(default_factory=list)
    refused: dict[int, str] = field(default_factory=dict)  # with the reasons


class Session:
    """For any number of threads. Between edits no file is locked, so `caption` and `train` can run.

    Pictures go by their numbers in `listing`.
    """

    listing: ReviewList
    _has_caught_up: bool

    def __init__(
        self, pictures: Sequence[str], output: Path | None, sidecar: SidecarKind | None
    ) -> None:
        self.pictures = pictures
        self.places = [str(output)] * bool(output) + [f"{sidecar} sidecars"] * bool(sidecar)
        self.undoable: deque[Step] = deque(maxlen=_UNDO_STEPS)
        self.redoable: deque[Step] = deque()
        self._open_labels = partial(open_labels, pictures, output=output, sidecar=sidecar)
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._plan: Plan = 0, {}
        self._touched: list[int] = []  # by the latest edit
        self._open()
        try:
            if len(pictures) - self.listing.counts()["states"].get("empty", 0) < _MANY:
                self._catch_up()
        finally:
            self._labels.release()

    def close(self) -> None:
        with self._lock:
            self._stack.close()

    def refresh(self) -> None:
        """Take in what other programs and runs have done to the files."""
        is_first_look = not self._has_caught_up
        with self._holding() as labels:
            if not is_first_look:
                labels.refresh()
                self.listing = ReviewList(self.pictures, labels)

    def set_text(self, number: int, text: str, was: Sequence[str]) -> Outcome:
        return self._do({number: partial(edits.set_text, text=text, was=was)})

    def approve(self, seen: Mapping[int, Sequence[str]]) -> Outcome:
        """`seen` has the texts that the person saw for each picture."""
        return self._do({n: partial(edits.approve, was=was) for n, was in seen.items()})

    def change_keywords(self, number: int, add: Sequence[str], remove: Sequence[str]) -> Outcome:
        return self._do({number: partial(edits.change_keywords, add=add, remove=remove)})

    def preview(self, replacement: Replacement, among: Filter) -> Plan:
        with self._lock, no_garbage_collection():
            labels, changes = self._labels.get_all(), {}
            for number in self.listing.find(among):
                before = self._labels.showing(labels[number])
                if (after := replacement.applied(before)) != before:
                    changes[number] = before, after
            self._plan = self._plan[0] + 1, changes
            return self._plan

    def replace(self, ticket: int) -> Outcome:
        """Exactly what was previewed, as one step."""
        latest, changes = self._plan
        if ticket != latest:
            raise CaptionerError("That preview is out of date. Look at it again.")
        return self._do({n: partial(edits.rewrite, old=x, new=y) for n, (x, y) in changes.items()})

    def undo(self) -> Outcome:
        return self._take_back(self.undoable, self.redoable)

    def redo(self) -> Outcome:
        return self._take_back(self.redoable, self.undoable)

    def _do(self, wanted: Mapping[int, Edit]) -> Outcome:
        with self._editing():
            outcome = self._apply(wanted, self.undoable)
            if outcome.changed:
                self.redoable.clear()
        return outcome

    def _take_back(self, steps: deque[Step], opposite: deque[Step]) -> Outcome:
        with self._editing():
            wanted: dict[int, Edit] = {
                number: partial(edits.restore, before=before, after=after)
                for number, (before, after) in (steps.pop() if steps else {}).items()
            }
            return self._apply(wanted, opposite)

    def _apply(self, wanted: Mapping[int, Edit], steps: deque[Step]) -> Outcome:
        outcome = Outcome()
        step: Step = {}
        try:
            for number, edit in wanted.items():
                picture = self.pictures[number]
                try:
                    before = edit(self._labels, picture)
                except (CaptionerError, OSError) as error:
                    if ends_the_run(error):
                        raise
                    outcome.refused[number] = str(error)
                    continue
                after = self._labels.copies(picture)
                if edits.own_parts(before) != edits.own_parts(after):
                    step[number] = before, after
        finally:
            steps.extend([step] if step else [])
            self._touched = list(wanted)
        outcome.changed = list(step)
        return outcome

    @contextmanager
    def _editing(self) -> Iterator[None]:
        with self._holding() as labels:
            self._touched = []
            try:
                with labels.editing():
                    yield
            except OSError as error:  # as when a spreadsheet on Windows has the table open
                raise CaptionerError(
                    f"{' and '.join(self.places)}: {error.strerror}. Until that is mended, "
                    "the change may be in the journal alone."
                ) from error
            finally:
                for number in self._touched:
                    self.listing.update(number)

    @contextmanager
    def _holding(self) -> Iterator[LabelSet]:
        with self._lock:
            try:
                if not self._labels.resume():
                    self._stack.close()
                    self._open()
                if not self._has_caught_up:
                    self._catch_up()
                yield self._labels
            finally:
                self._labels.release()

    def _open(self) -> None:
        with no_garbage_collection():
            self._labels: LabelSet = self._stack.enter_context(self._open_labels(catch_up=False))
            self.listing = ReviewList(self.pictures, self._labels)
            self._has_caught_up = False

    def _catch_up(self) -> None:
        self._labels.catch_up()
        self.listing = ReviewList(self.pictures, self._labels)
        self._has_caught_up = True
        self._labels.save()  # what a kill, or an edit to another output, left it lacking
