"""The pictures under review: their states, and which of them a filter leaves in what order."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal
from unicodedata import normalize

from msgspec import Struct

from captioner.labels.label import Label
from captioner.labels.label_set import LabelSet
from captioner.outputs.gallery import DOUBTFUL
from captioner.outputs.relative_names import split_lead

State = Literal["problem", "conflict", "empty", "doubtful", "unchecked", "approved", "written"]
_DONE = ("approved", "written")
_GROUPS = {"done": _DONE, "todo": ("problem", "conflict", "empty", "doubtful", "unchecked")}
# Confidences run from 0 to 1. What cannot wait comes before them, and what is done after.
_RANKS = {"problem": -3, "conflict": -2, "empty": -1, "approved": 2, "written": 2}


class Filter(Struct, frozen=True):
    words: str = ""  # each must be in the text, the keywords or the name; -word must not
    kind: str = ""
    state: State | Literal["", "todo", "done"] = ""
    order: Literal["doubtful", "confident", "name"] = "doubtful"


class ReviewList:
    """A picture's number is its place among `pictures`. Any thread may read while one updates."""

    def __init__(self, pictures: Sequence[str], labels: LabelSet) -> None:
        self._pictures, self._set = pictures, labels
        shared = os.path.commonprefix([min(pictures), max(pictures)])  # noqa: RUF071 - cut below
        self._lead = len(split_lead(shared)[0])
        self._labels = labels.get_all()
        self._states = list(map(self._state, pictures, self._labels))
        self._kinds = Counter(x.machine.kind for x in self._labels if x.machine and x.machine.kind)

    def update(self, number: int) -> None:
        picture = self._pictures[number]
        label = self._labels[number] = self._set.get(picture)
        self._states[number] = self._state(picture, label)
        if "_searched" in vars(self):
            self._searched[number] = self._searchable(number)

    def counts(self) -> dict[str, Any]:
        states: Counter[str] = Counter(self._states)
        groups = {name: sum(states[x] for x in members) for name, members in _GROUPS.items()}
        return {"all": len(self._states), "states": {**states, **groups}, "kinds": self._kinds}

    def find(self, wanted: Filter) -> list[int]:
        labels, states = self._labels, self._states
        found = list(range(len(labels)))
        if wanted.state:
            allowed = _GROUPS.get(wanted.state, (wanted.state,))
            found = [n for n in found if states[n] in allowed]
        if wanted.kind:
            found = [n for n in found if (x := labels[n].machine) and x.kind == wanted.kind]
        for word in set(_folded(wanted.words).split()):
            is_unwanted, texts = word.startswith("-") and len(word) > 1, self._searched
            part = word[1:] if is_unwanted else word
            found = [n for n in found if (part in texts[n]) != is_unwanted]
        if wanted.order != "name":
            sign = 1 if wanted.order == "doubtful" else -1
            ranks = [
                _RANKS.get(state) or (sign * label.machine.confidence if label.machine else 0)
                for state, label in zip(states, labels, strict=True)
            ]
            found.sort(key=ranks.__getitem__)
        return found

    def row(self, number: int) -> dict[str, Any]:
        """All that the page shows of a picture."""
        picture, label = self._pictures[number], self._labels[number]
        shown, machine = self._set.showing(label), label.machine
        texts = dict.fromkeys(x.counting().text for x in self._set.copies(picture) if x.own)
        return {
            "id": number,
            "name": self.name(number),
            "state": self._states[number],
            "text": shown.text,
            "keywords": shown.keywords,
            "rivals": list(texts) if len(texts) > 1 else [],
            "problem": self._set.problems.get(picture),
            "confidence": machine and machine.confidence,
            "kind": machine and machine.kind,
            "choices": [machine.text, *(x for x, _ in machine.alternatives)] if machine else [],
            "isWithheld": bool(machine) and not (label.own or (label.shown and label.shown.text)),
        }

    def name(self, number: int) -> str:
        """Without the folder that all the pictures share."""
        return self._pictures[number][self._lead :]

    @cached_property
    def _searched(self) -> list[str]:
        return list(map(self._searchable, range(len(self._labels))))

    def _searchable(self, number: int) -> str:
        shown = self._set.showing(self._labels[number])
        return _folded(" ".join((self.name(number), shown.text, *shown.keywords)))

    def _state(self, picture: str, label: Label) -> State:
        if picture in self._set.problems:
            return "problem"
        if label.own:
            if picture in self._set.conflicts:
                return "conflict"
            return "approved" if label.is_approved else "written"
        if not label.machine:
            return "empty"
        return "doubtful" if label.machine.confidence < DOUBTFUL else "unchecked"


def _folded(text: str) -> str:
    """macOS stores the accents in file names apart from their letters."""
    return normalize("NFC", text).casefold()
