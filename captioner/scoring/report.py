"""The scores of one or more systems on the same pictures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from captioner import __version__
from captioner.data.annotations import Entry
from captioner.scoring.metrics import KEYS
from captioner.scoring.pairing import label
from captioner.scoring.scorer import Scorer


@dataclass(frozen=True)
class SystemReport:
    name: str
    scores: dict[str, float]


@dataclass(frozen=True)
class Report:
    signature: str
    systems: tuple[SystemReport, ...]

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        systems = [{"name": system.name, "scores": system.scores} for system in self.systems]
        return {"signature": self.signature, "systems": systems}


def score_captions(
    pictures: Sequence[Entry],
    systems: Mapping[str, Sequence[str]],
    *,
    metrics: str | Iterable[str] = KEYS,
) -> Report:
    """Score each system's captions, which are in the order of `pictures`."""
    names = [label(entry, at) for at, entry in enumerate(pictures)]
    scorer = Scorer([entry.captions for entry in pictures], metrics, names=names)
    return Report(
        f"captioner:{__version__}|tokenizer:ptb|pictures:{len(pictures)}|scale:1",
        tuple(SystemReport(name, scorer.score(texts).scores) for name, texts in systems.items()),
    )
