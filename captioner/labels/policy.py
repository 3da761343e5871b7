"""What `--existing` and a run's settings make of a label. Nothing here touches a file."""

from collections.abc import Mapping

from msgspec.structs import replace

from captioner.labels.label import Label, MachineCaption, with_machine, with_own
from captioner.labels.request import Request, StoredSettings
from captioner.labels.view import View

Copies = dict[View, Label]  # of one picture's label


class Policy:
    """`known` are all the settings that stored captions were made with, by key."""

    def __init__(self, request: Request, known: Mapping[str, StoredSettings]) -> None:
        self._request, self._known = request, known
        self._comparisons: dict[tuple[str, bool], bool] = {}

    def planned(self, copies: Copies) -> tuple[Copies, Copies]:
        """The copies that can do without the model, and those that need a new caption."""
        request = self._request
        copies = {view: self._restyled(label) for view, label in copies.items()}
        usable = next(filter(self._is_usable, copies.values()), None)
        done, wanting = {}, {}
        for view, label in copies.items():
            if usable and not self._is_usable(label) and request.existing != "overwrite":
                label = replace(
                    with_machine(label, usable.machine),
                    digest=usable.digest,
                    affixes=usable.affixes,
                    is_keywords_only=request.keywords_only,
                )
            if self._is_usable(label):
                done[view] = self._joining(label)
            elif self._needs_caption(view, label):
                wanting[view] = label
            else:
                done[view] = with_machine(label, None) if label.is_stale else label
        return done, wanting

    def captioned(self, label: Label, machine: MachineCaption, own_before: str) -> Label:
        """With a new caption. A person's text that is newer than `own_before` stays in any case."""
        request = self._request
        assert request.settings is not None
        if request.existing == "overwrite":
            if machine.confidence >= request.min_confidence and label.own == own_before:
                label = with_own(label, "")
            label = replace(label, is_redone=True)
        return replace(
            self._joining(with_machine(label, machine)),
            affixes=request.settings.affixes,
            is_keywords_only=request.keywords_only,
        )

    def wants_keywords(self, view: View) -> bool:
        settings = self._request.settings
        return bool(settings and settings.options.keywords) and view.wants_keywords()

    def is_current(self, machine: MachineCaption | None, *, with_affixes: bool = True) -> bool:
        settings = self._request.settings
        if not (machine and settings):
            return bool(machine)
        if (key := (machine.settings, with_affixes)) not in self._comparisons:
            stored = self._known.get(machine.settings)
            is_same = stored and not settings.changes_from(stored, with_affixes=with_affixes)
            self._comparisons[key] = bool(is_same)
        return self._comparisons[key]

    def _restyled(self, label: Label) -> Label:
        request = self._request
        if not (request.settings and request.existing == "renew"):
            return label
        is_good = not label.is_stale and self.is_current(label.machine, with_affixes=False)
        label = request.settings.restyled(label, with_caption=is_good)
        return replace(label, is_keywords_only=request.keywords_only)

    def _is_usable(self, label: Label) -> bool:
        """Whether the label's machine caption will do for this run."""
        if label.machine is None or label.is_stale:
            return False
        if self._request.existing == "overwrite":
            return label.is_redone and self.is_current(label.machine)
        is_kept = self._request.existing in ("skip", "keep") and label.shown and label.shown.text
        return bool(is_kept) or self.is_current(label.machine)

    def _needs_caption(self, view: View, label: Label) -> bool:
        if not label.own or label.join or self.wants_keywords(view):
            return True
        return self._request.existing in ("append", "prepend", "overwrite")

    def _joining(self, label: Label) -> Label:
        existing = self._request.existing
        if label.own and (existing == "append" or existing == "prepend"):
            return replace(label, join=existing)
        return label
