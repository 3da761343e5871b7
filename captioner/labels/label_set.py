"""The labels of some pictures, kept the same in all the views that a run names."""

import errno
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from captioner.captioning.pipeline import Caption
from captioner.data.garbage import no_garbage_collection
from captioner.errors import CaptionerError
from captioner.labels.following import Contents, content_digest, follow, stamp
from captioner.labels.journal import JournalError
from captioner.labels.label import (
    Label,
    Seen,
    Shown,
    counting_copy,
    merged,
    noticed,
    with_machine,
)
from captioner.labels.policy import Copies, Policy
from captioner.labels.request import Request, SidecarKind
from captioner.labels.view import BLANK, EditedMeanwhile, UnreadableText, View
from captioner.progress import progress
from captioner.terminal import printable

log = logging.getLogger(__name__)

Was = Collection[str] | None  # the texts that a person had before them
_SAVE_ATTEMPTS = 10


class PictureChanged(CaptionerError):
    """The caption may be of content that is no longer there."""


@contextmanager
def open_labels(
    pictures: Sequence[str],
    *,
    output: Path | None = None,
    sidecar: SidecarKind | None = None,
    request: Request | None = None,
    on_failure: Callable[[str], object] = log.error,
    catch_up: bool = True,
) -> Iterator["LabelSet"]:
    """Call `save` to have the output written.

    Without `catch_up`, the labels are the journals' and may only be looked at, until it is called.
    """
    request = request or Request()
    with ExitStack() as stack:
        views: list[View] = []
        with no_garbage_collection():
            if output:
                from captioner.labels.output_file import open_output

                views.append(stack.enter_context(open_output(output, request)))
            if sidecar:
                from captioner.labels.sidecars import open_sidecars

                views.append(open_sidecars(sidecar, pictures, request))
            labels = LabelSet(views, pictures, request, on_failure)
        if catch_up:
            labels.catch_up()
        yield labels


class LabelSet:
    """For one thread at a time. Pictures are named as they were when it was opened."""

    def __init__(
        self,
        views: Sequence[View],
        pictures: Sequence[str],
        request: Request,
        on_failure: Callable[[str], object],
    ) -> None:
        self._views, self._request, self._on_failure = views, request, on_failure
        self._pictures = pictures
        self._stamps: dict[str, str] = {}
        self._names = {
            view: dict(zip(pictures, map(view.name, pictures), strict=True)) for view in views
        }
        self._faults: dict[str, set[View]] = {}
        self._is_editing = False
        self.problems: dict[str, str] = {}  # for pictures that some view cannot show, why
        self._contents = Contents()
        self.wanted: list[str] = []  # the pictures that need the model
        self.conflicts: dict[str, str] = {}  # for pictures with two texts by a person, a message
        known = {key: stored for view in views for key, stored in view.settings.items()}
        if request.settings:
            known[request.settings.key] = request.settings.stored
        self._settings, self._policy = known, Policy(request, known)
        for view in views:
            view.settings = known

    def catch_up(self) -> None:
        """Take in what people did since the last run, and find what is `wanted`."""
        if not self._views:
            self.wanted = list(self._pictures)
            return
        with no_garbage_collection():
            self._stamps = dict(zip(self._pictures, map(stamp, self._pictures), strict=True))
            for view in self._views:
                self._follow(view)
            self._plan()

    @property
    def failed(self) -> Iterable[str]:
        return self._faults

    def count_outdated(self) -> int:
        """How many pictures show a caption that the machine made with other settings."""
        if len(self._settings) < 2:
            return 0
        labels = (x for x in map(self.get, self._pictures) if x.machine and x.shown and not x.own)
        return sum(not self._policy.is_current(label.machine) for label in labels)

    def get(self, picture: str) -> Label:
        """As it was at the last look at the files. Of two texts by a person, it has the first."""
        return counting_copy(self.copies(picture))

    def copies(self, picture: str) -> list[Label]:
        """The label as each view has it."""
        return [view.labels.get(names[picture], BLANK) for view, names in self._names.items()]

    def get_all(self) -> list[Label]:
        """`get` for every picture, in their order."""
        columns = [
            [view.labels.get(name, BLANK) for name in names.values()]
            for view, names in self._names.items()
        ]
        if len(columns) == 1:
            return columns[0]
        return list(map(counting_copy, zip(*columns, strict=True)))

    def showing(self, label: Label) -> Shown:
        """What counts, without keywords that no view has a place for."""
        shown = label.counting()
        if label.is_typed_whole and not any(view.wants_keywords() for view in self._views):
            return Shown(shown.text, label.tags)
        return shown

    def add(self, picture: str, caption: Caption) -> None:
        """A new caption by the machine. It is in the journals and the sidecars on return."""
        if not self._views:
            return
        settings = self._request.settings
        assert settings is not None
        digest = self._contents.get(picture) or content_digest(picture)
        if (now := stamp(picture)) != self._stamps[picture]:
            self._stamps[picture], self._contents = now, Contents()
            raise PictureChanged("it changed while it was being captioned")
        machine = settings.machine_caption(caption)
        before = {v: v.labels.get(self._names[v][picture], BLANK).own for v in self._views}

        def show() -> None:
            copies = self._read(picture)
            for view, label in copies.items():
                label = self._policy.captioned(label, machine, before[view])
                copies[view] = replace(label, stamp=now, digest=digest)
            self._show(picture, copies)

        try:
            show()
        except EditedMeanwhile:  # as by a review, whose label the view now has
            show()
        self._commit()

    def give_up(self, picture: str) -> None:
        """No caption can be made, so none of the content that was there before may stay."""
        with self._fault_of(picture, None):
            copies = self._read(picture)
            self._show(picture, {v: with_machine(x, None) for v, x in copies.items() if x.is_stale})

    def edit(
        self, picture: str, change: Callable[[list[Label]], list[Label]], was: Was = None
    ) -> list[Label]:
        """Change the copies as the files now have them: all, or none if a view has a fault.

        Returns them as they were. If they have another text than `was`, raises EditedMeanwhile.
        """
        with self.editing():
            copies = self._read_again(picture)
            if problem := self.problems.get(picture):
                raise CaptionerError(problem)
            before = self.copies(picture)
            _expect(before, was)
            for view in copies:
                view.check(self._names[view][picture])
            if not all(label.digest for label in before):
                self._contents.load([picture])
            self._show(picture, dict(zip(copies, change(before), strict=True)))
        return before

    @contextmanager
    def editing(self) -> Iterator[None]:
        """The edits inside it are saved together, at its end."""
        if self._is_editing:
            yield
            return
        self._take_edits()
        self._is_editing = True
        try:
            yield
        finally:
            self._is_editing = False
            self.save()

    def refresh(self) -> None:
        """Take in all that people have done to the files since they were read."""
        with self.editing():
            for view, names in self._names.items():
                for picture in [picture for picture, x in names.items() if view.is_touched(x)]:
                    with self._fault_of(picture, None):
                        self._read_again(picture)

    def release(self) -> None:
        """Let other runs use the journals. Until `resume`, labels may only be looked at."""
        for view in self._views:
            for journal in view.journals():
                journal.close()

    def resume(self) -> bool:
        """False if another run has changed the labels, which must then be opened again."""
        return all(journal.resume() for view in self._views for journal in view.journals())

    def save(self, *, is_complete: bool = False) -> None:
        """Write the output. `is_complete` says that no picture is waiting for its caption."""
        for _ in range(_SAVE_ATTEMPTS):
            for view in self._views if is_complete else ():
                for name, label in [item for item in view.labels.items() if item[1].is_redone]:
                    view.put(name, replace(label, is_redone=False))
            self._take_edits()
            self._commit()
            if all([view.save(is_complete=is_complete) for view in self._views]):  # noqa: C419
                return
        raise CaptionerError("The output keeps changing. Run again once nothing is saving it.")

    def _read_again(self, picture: str) -> Copies:
        """Its faults may have been mended."""
        self._faults.pop(picture, None)
        self.problems.pop(picture, None)
        self._show(picture, copies := self._read(picture))
        return copies

    def _follow(self, view: View) -> None:
        labels, stamps, names = view.labels, self._stamps, self._names[view]
        changed = {
            name: (picture, stamps[picture])
            for picture, name in names.items()
            if labels.get(name, BLANK).stamp != stamps[picture]
        }
        others = labels.keys() - names.values() if view.lists_pictures else set()
        for name in others:
            if (now := stamp(picture := view.picture(name))) != labels[name].stamp:
                changed[name] = picture, now
        if changed:
            follow(view, changed, self._contents)
        for name in others & changed.keys():
            if labels[name].is_stale:  # this run will make no caption to take its place
                view.put(name, with_machine(labels[name], None))
        self._take_others(view)

    def _take_others(self, view: View) -> list[str]:
        """Takes in the edits under names that are not of this run. Returns the others' pictures."""
        if not (names := view.changed_pictures()):
            return []
        pictures = {name: picture for picture, name in self._names[view].items()}
        for name in names:
            if name not in pictures:
                view.put(name, noticed(view.labels.get(name, BLANK), view.read(name)))
        return [pictures[name] for name in names if name in pictures]

    def _take_edits(self) -> None:
        for view in self._views:
            for picture in self._take_others(view):
                with self._fault_of(picture, None):
                    self._show(picture, self._read(picture))

    def _plan(self) -> None:
        unsettled = self._unsettled()
        for picture in with_bar(unsettled, "Checking"):
            with self._fault_of(picture, None):
                self._plan_one(picture)
        # A person's text follows its picture too, though that may never be captioned.
        unknown = [
            (view, picture, name)
            for view, names in self._names.items()
            for picture in unsettled
            if not (label := view.labels.get(name := names[picture], BLANK)).digest
            and (label.own or label.votes)
        ]
        self._contents.load({picture: None for _, picture, _ in unknown})
        for view, picture, name in unknown:
            view.put(name, replace(view.labels[name], digest=self._contents.get(picture)))
        self._commit()

    def _unsettled(self) -> Sequence[str]:
        """All but those of which it is quickly known that there is nothing to do."""
        if self._request.existing not in ("skip", "keep"):
            return self._pictures
        found: set[str] = set()
        for view, names in self._names.items():
            labels, wants_keywords = view.labels, self._policy.wants_keywords(view)
            for picture, name in names.items():
                label = labels.get(name, BLANK)
                has_all = not label.is_stale if label.machine else label.own and not wants_keywords
                if not (has_all and label.digest and view.is_settled(name, label)):
                    found.add(picture)
        (first, first_names), *rest = self._names.items()
        for view, names in rest:
            for picture, name in names.items():
                if picture not in found:
                    one, other = first.labels[first_names[picture]], view.labels[name]
                    if one.history != other.history or one.votes != other.votes:
                        found.add(picture)
        if not self._request.settings:  # with nothing to caption, there is nothing to plan either
            empty = found
            for view, names in self._names.items():
                empty = {picture for picture in empty if view.is_empty(names[picture])}
            found -= empty
        return [picture for picture in self._pictures if picture in found]

    def _plan_one(self, picture: str) -> None:
        copies, wanting = self._policy.planned(self._read(picture))
        for view, label in wanting.items():
            # What it shows stays until there is something to put in its place.
            name = self._names[view][picture]
            if label.shown or name in view.labels or label.history:
                view.put(name, label)
            with self._fault_of(picture, view):
                view.check(name)
        self._show(picture, copies)
        if set(wanting) - self._faults.get(picture, set()):
            self.wanted.append(picture)

    def _read(self, picture: str) -> Copies:
        """The label in each view that can show it, with all that a person has done in any."""
        found: dict[View, tuple[Label, Seen | None]] = {}
        for view, names in self._names.items():
            if view not in self._faults.get(picture, ()):
                with self._fault_of(picture, view):
                    found[view] = view.labels.get(names[picture], BLANK), view.read(names[picture])
        known = [text for label, _ in found.values() for text in label.machine_texts]
        labels = [
            noticed(label, seen, known if label.shown is None else ())
            for label, seen in found.values()
        ]
        labels = [replace(x, stamp=x.stamp or self._stamps[picture]) for x in merged(labels)]
        return dict(zip(found, labels, strict=True))

    def _show(self, picture: str, copies: Copies) -> None:
        texts = {view: label.own for view, label in copies.items() if label.own}
        if len(set(texts.values())) > 1:
            said = (f"{view.where(self._names[view][picture])} {x!r}" for view, x in texts.items())
            self.conflicts[picture] = printable(
                f"{picture}: two texts by a person, both left as they are: {' and '.join(said)}"
            )
        else:
            self.conflicts.pop(picture, None)
        for view, label in copies.items():
            if not label.digest and (digest := self._contents.get(picture)):
                label = replace(label, digest=digest)
            view.show(self._names[view][picture], label)

    def _commit(self) -> None:
        for view in self._views:
            view.commit()

    @contextmanager
    def _fault_of(self, picture: str, view: View | None) -> Iterator[None]:
        """A fault is named, and the picture is from then on left alone in that view."""
        try:
            yield
        except (CaptionerError, OSError) as error:
            if ends_the_run(error):
                raise
            if isinstance(error, EditedMeanwhile) and not self._request.settings:
                return  # a running `caption` was first; the next look takes in what it wrote
            self.problems[picture] = str(error)
            is_untouched = self._request.existing in ("skip", "keep", "renew")
            if isinstance(error, UnreadableText) and is_untouched and len(self._views) == 1:
                return
            self._faults.setdefault(picture, set()).update([view] if view else self._views)
            self._on_failure(f"{picture}: {error}")


def ends_the_run(error: Exception) -> bool:
    """Whether every other picture would fail too."""
    return isinstance(error, JournalError) or getattr(error, "errno", None) == errno.ENOSPC


def _expect(copies: Sequence[Label], was: Was) -> None:
    if was is not None:
        for label in (counting_copy(copies), *(label for label in copies if label.own)):
            if (text := label.counting().text) not in was:
                raise EditedMeanwhile(f"Its text was changed meanwhile, to {text!r}.")


def with_bar(pictures: Sequence[str], label: str) -> Iterable[str]:
    if len(pictures) < 2:  # not worth the bar's import
        return pictures
    return progress(pictures, label=label, unit="pictures")
