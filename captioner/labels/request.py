"""What a run asks of the labels, and how that compares with what earlier runs asked."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

from msgspec.structs import replace

from captioner.cache import cache_key
from captioner.captioning.options import CaptionOptions
from captioner.captioning.pipeline import Caption
from captioner.labels.label import Label, MachineCaption, tidy, with_machine, with_own
from captioner.settings import differences

Existing = Literal["skip", "keep", "renew", "append", "prepend", "overwrite"]
SidecarKind = Literal["txt", "caption", "xmp", "xmp-adobe"]
StoredSettings = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    """All that decides a picture's caption."""

    model: list[str]  # identities
    precision: str
    options: CaptionOptions

    @cached_property
    def stored(self) -> StoredSettings:
        flat = {"model": self.model, "precision": self.precision} | asdict(self.options)
        stored: StoredSettings = json.loads(json.dumps(flat))
        return stored

    @cached_property
    def key(self) -> str:
        return settings_key(self.stored)

    @property
    def affixes(self) -> tuple[str, str]:
        return self.options.prefix, self.options.suffix

    def changes_from(self, stored: StoredSettings, *, with_affixes: bool = True) -> list[str]:
        ignored = () if with_affixes else ("prefix", "suffix")
        lines = differences(stored | {"options": stored}, self, ignore=ignored)
        return [line.removeprefix("options ").replace("_", " ", 1) for line in lines]

    def machine_caption(self, caption: Caption) -> MachineCaption:
        others = tuple((other.text, other.confidence) for other in caption.alternatives)
        return MachineCaption(
            tidy(caption.text), caption.confidence, self.key, caption.kind, caption.keywords, others
        )

    def restyled(self, label: Label, *, with_caption: bool) -> Label:
        """With today's prefix and suffix for the old ones, on a correction that kept those too."""
        if label.affixes is None:
            return label
        # With the spaces that they are joined by.
        mark = "\0"
        old = CaptionOptions(prefix=label.affixes[0], suffix=label.affixes[1])
        lead, tail = old.affixed(mark).strip().split(mark)
        new_lead, new_tail = self.options.affixed(mark).strip().split(mark)

        def swapped(text: str) -> str:
            if text.startswith(lead) and not (new_lead[len(lead) :] and text.startswith(new_lead)):
                text = new_lead + text.removeprefix(lead)
            if text.endswith(tail) and not (new_tail[len(tail) :] and text.endswith(new_tail)):
                text = text.removesuffix(tail) + new_tail
            return text

        if with_caption and (machine := label.machine):
            others = tuple((swapped(tidy(text)), value) for text, value in machine.alternatives)
            text = swapped(machine.text)
            machine = replace(machine, text=text, settings=self.key, alternatives=others)
            label = with_machine(label, machine)
        if label.own and not label.join:
            label = with_own(label, swapped(label.own), is_typed_here=label.is_typed_here)
        return replace(label, affixes=self.affixes)


def settings_key(stored: StoredSettings) -> str:
    return cache_key(stored)[:12]


@dataclass(frozen=True)
class Request:
    settings: Settings | None = None  # None where labels are opened with nothing to caption
    existing: Existing = "skip"
    min_confidence: float = 0.0
    list_unsure: bool = False
    keywords_only: bool = False
