"""A picture's label, and the rules for which text counts. Nothing here touches a file."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from captioner.captioning.pipeline import Caption

Join = Literal["append", "prepend"]
_REMEMBERED = 8  # machine texts that an editor's old buffer may bring back


class MachineCaption(Struct, frozen=True, array_like=True, gc=False):
    text: str
    confidence: float
    settings: str  # the key of those that it was made with
    kind: str | None = None
    keywords: tuple[str, ...] = ()
    alternatives: tuple[tuple[str, float], ...] = ()

    def as_caption(self) -> Caption:
        others = tuple(Caption(*other) for other in self.alternatives)
        return Caption(self.text, self.confidence, others, self.kind, self.keywords)


class Shown(Struct, frozen=True, array_like=True, gc=False):
    """What a view says of a picture."""

    text: str = ""
    keywords: tuple[str, ...] = ()


class Seen(Struct, frozen=True, gc=False):
    """What was found in a view's file."""

    text: str
    keywords: tuple[str, ...] | None = None  # None where the file has no place for them
    marked: Shown = Shown()  # what the file itself calls the machine's
    cells: dict[str, Any] | None = None  # the rest of a table's row
    is_inherited: bool = False  # the view has no file for the picture, and this stands in for it


class Label(Struct, frozen=True, array_like=True, gc=False):
    """Stored as an array: a new field goes last, with a default."""

    stamp: str = ""  # of the picture when it was last looked at; empty if it was not there
    digest: str = ""  # of its content; empty if not known yet
    machine: MachineCaption | None = None
    is_stale: bool = False  # the machine's caption is of content that has been replaced
    history: tuple[str, ...] = ()  # a person's texts, oldest first; "" where they had none
    votes: tuple[tuple[str, int], ...] = ()  # on keywords: odd if a person added it, else removed
    join: Join | None = None  # how the machine's caption is added to a person's text
    affixes: tuple[str, str] | None = None  # the prefix and suffix that it was last given
    # The rest is particular to the view that keeps this copy of the label.
    shown: Shown | None = None  # what the view was last known to say
    written: tuple[str, ...] = ()  # other texts than the machine's present one that we put there
    is_typed_here: bool = False
    cells: dict[str, Any] | None = None
    file_stamp: str = ""  # of the sidecar, once it says what it should
    is_keywords_only: bool = False
    is_redone: bool = False  # by an overwriting run that has not finished
    is_inherited: bool = False  # as in Seen
    is_withheld: bool = False  # from the sidecar, being below the last run's minimum confidence
    is_tagged: bool = False  # a person set its keywords in review, so any output shows them

    @property
    def own(self) -> str:
        """The text that a person wrote or approved, if there is any."""
        return self.history[-1] if self.history else ""

    @property
    def machine_texts(self) -> tuple[str, ...]:
        return (*self.written, self.machine.text) if self.machine else self.written

    @property
    def is_approved(self) -> bool:
        """Whether the person's text is one that the machine wrote."""
        return bool(self.own) and self.own in self.machine_texts

    @property
    def is_typed_whole(self) -> bool:
        """In a text sidecar, this means that the machine's keywords are not added to it."""
        return bool(self.own) and self.is_typed_here and not self.join

    @property
    def tags(self) -> tuple[str, ...]:
        """The keywords that a text sidecar shows where it shows none of the machine's."""
        return tuple(word for word, count in self.votes if count % 2) if self.is_tagged else ()

    def is_unsure(self, min_confidence: float) -> bool:
        return bool(self.machine and self.machine.confidence < min_confidence)

    def counting(self, min_confidence: float = 0) -> Shown:
        """The text and the keywords that count."""
        machine = None if self.is_unsure(min_confidence) else self.machine
        text, keywords = (machine.text, machine.keywords) if machine else ("", ())
        if own := self.own:
            text = joined(own, text, self.join) if self.join and text else own
        if self.votes:
            voted = {keyword.casefold() for keyword, _ in self.votes}
            added = (keyword for keyword, count in self.votes if count % 2)
            keywords = (*added, *(word for word in keywords if word.casefold() not in voted))
        return Shown(text, keywords)


def with_own(label: Label, text: str, *, is_typed_here: bool = False) -> Label:
    """An empty text hands the picture back to the machine. No earlier text is forgotten."""
    if text == label.own:
        return replace(label, join=None)
    history = (*label.history, text)
    return replace(label, history=history, join=None, is_typed_here=is_typed_here and bool(text))


def with_machine(label: Label, machine: MachineCaption | None) -> Label:
    if label.machine and not (machine and machine.text == label.machine.text):
        label = remembering(label, label.machine.text)
    return replace(label, machine=machine, is_stale=False)


def remembering(label: Label, text: str) -> Label:
    """The label, knowing that `text` is no work of a person's."""
    if text in label.written:
        return label
    return replace(label, written=(*label.written, text)[-_REMEMBERED:])


def with_votes(label: Label, added: Iterable[str], removed: Iterable[str]) -> Label:
    votes = dict(label.votes)
    for keyword in added:
        votes[keyword] = votes.get(keyword, 0) | 1
    for keyword in removed:
        votes[keyword] = (votes.get(keyword, 0) | 1) + 1
    return replace(label, votes=tuple(votes.items()))


def noticed(label: Label, seen: Seen | None, machine_texts: Collection[str] = ()) -> Label:
    """The label once it has taken in what its view's file says. Only a change is a person's.

    `machine_texts` are further ones, known from other views.
    """
    before, text = label.shown or Shown(), seen.text if seen else ""
    showed_own = bool(label.own) and label.own in before.text
    is_outdated = False  # as when an editor saves what it opened before the last run
    if text == before.text:
        pass
    elif not text:
        label = with_own(label, "") if showed_own else label
    elif text in (*label.machine_texts, *machine_texts, seen and seen.marked.text):
        if showed_own and label.is_typed_here and not label.join:  # they went back to it
            label = with_own(label, text, is_typed_here=True)
        else:
            is_outdated = label.shown is not None
    elif showed_own and not label.is_typed_here and text in label.history[:-1]:
        # It may be meant, or outdated. A history that forks makes both texts stand.
        label = replace(label, history=("", *label.history[:-1], text), is_typed_here=True)
    else:
        label = replace(with_own(label, text, is_typed_here=True), is_tagged=False)
    if seen is None:
        return replace(label, shown=None, is_inherited=False)
    keywords = before.keywords if seen.keywords is None else seen.keywords
    if not is_outdated and keywords not in (before.keywords, label.counting().keywords):
        known = {*before.keywords, *seen.marked.keywords}
        if label.shown is None and label.machine:
            known.update(label.machine.keywords)
        removed = [] if seen.is_inherited else [k for k in before.keywords if k not in keywords]
        label = with_votes(label, (k for k in keywords if k not in known), removed)
    shown = Shown(text, keywords)
    return replace(label, shown=shown, cells=seen.cells, is_inherited=seen.is_inherited)


def counting_copy(copies: Sequence[Label]) -> Label:
    """Of two texts by a person, it has the first."""
    if len(copies) == 1:
        return copies[0]
    return max(copies, key=lambda label: (bool(label.own), bool(label.machine)), default=Label())


def merged(labels: Sequence[Label]) -> list[Label]:
    """The views' copies of one label, each with what a person did in the others.

    A text gives way only to a later edit of itself. Texts that differ otherwise all stay.
    """
    if len(labels) < 2:
        return list(labels)
    votes: dict[str, int] = {}
    for label in labels:
        for keyword, count in label.votes:
            votes[keyword] = max(count, votes.get(keyword, 0))
    labels = [replace(label, votes=tuple(votes.items())) for label in labels]
    owned = [label for label in labels if label.own]
    latest = [x for x in owned if not any(_goes_on_from(other, x) for other in owned)]
    if len({label.own for label in latest}) != 1:
        return labels
    best = max(latest, key=lambda label: len(label.history))
    return [
        replace(label, history=best.history)
        if label.own == best.own
        else replace(label, history=best.history, join=best.join, is_typed_here=False)
        for label in labels
    ]


def _goes_on_from(later: Label, earlier: Label) -> bool:
    length = len(earlier.history)
    return len(later.history) > length and later.history[:length] == earlier.history


def joined(own: str, addition: str, join: Join) -> str:
    """One line stays one; among several, each a caption, it gets its own. Never twice."""
    if re.search(rf"(?<!\w){re.escape(addition)}(?!\w)", own):
        return own
    first, last = (own, addition) if join == "append" else (addition, own)
    if "\n" in own:
        return f"{first}\n{last}"
    return f"{first}{' ' if first[-1] in '.,;:!?' else ', '}{last}"


def tidy(text: str) -> str:
    """Without what an editor changes unasked: the kind of line end, and space at either end."""
    return (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).strip()
