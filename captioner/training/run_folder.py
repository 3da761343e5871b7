"""The folder that a run writes, and from which the same command goes on."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from captioner.data.model_file import ModelFile
from captioner.errors import CaptionerError
from captioner.files import write_atomically
from captioner.training.checkpoint import Position
from captioner.training.corpus import Corpus
from captioner.training.recipe import Recipe

FORMAT_VERSION = 1
_LOCK = ".lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model.safetensors"
        self.histories: dict[int, list[dict[str, Any]]] = {}  # by stage

    def checkpoint(self, stage: int) -> Path:
        return self.path / "stages" / f"{stage}-checkpoint.safetensors"

    def best(self, stage: int) -> Path:
        """The best model of a stage, from which the next starts. Stage 0 is the first model."""
        return self.path / "stages" / f"{stage}-best.safetensors"

    def member(self, number: int) -> "RunFolder":
        return RunFolder(self.path / f"member-{number}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        if not (self.path / "run.json").exists():
            for name in ("model.safetensors", "recipe.toml", "metrics.jsonl", "validation.json"):
                if (self.path / name).exists():
                    raise CaptionerError(f"{self.path} is not a run folder, and holds a {name}.")
        try:
            with FileLock(self.path / _LOCK, timeout=0):
                for partial in (self.path / "stages").glob(".*"):  # left by a kill
                    partial.unlink()
                yield
        except Timeout as error:
            raise CaptionerError(f"Another run is writing to {self.path}.") from error

    def first_model_from(self, parent: ModelFile) -> ModelFile:
        """`parent`, or what a run made of it: the shipped model's sizes may have changed since."""
        is_begun = self._claimed().get("from") == parent.identity
        return ModelFile.load(self.best(0)) if is_begun else parent

    def was_begun_with(self, recipe: Recipe) -> bool:
        begun = self._claimed().get("recipe")
        return bool(begun) and not any(_differences(begun, _as_recorded(recipe), ""))

    def _claimed(self) -> dict[str, Any]:
        """The settings of the run that is here, if it has got as far as a first model."""
        record = self.path / "run.json"
        is_begun = self.best(0).exists() or self.member(1).best(0).exists()
        try:
            return dict(json.loads(record.read_bytes())) if is_begun and record.exists() else {}
        except (ValueError, TypeError) as error:
            raise CaptionerError(f"{record} is damaged: {error}") from error

    def claim(self, recipe: Recipe, corpus: Corpus, parent: ModelFile | None) -> None:
        """Record the run's settings, or check that they are those it was begun with."""
        settings = {
            "format": FORMAT_VERSION,
            "from": parent and parent.identity,
            "data": corpus.summary(),
            "recipe": _as_recorded(recipe),
        }
        if changes := "".join(f"\n  {x}" for x in _differences(self._claimed(), settings, "")):
            raise CaptionerError(
                f"{self.path} holds a run with other settings. Choose another --out.{changes}"
            )
        write_atomically(self.path / "run.json", json.dumps(settings, indent=2))
        write_atomically(self.path / "recipe.toml", msgspec.toml.encode(recipe))
        held_out = {item.name: item.captions for item in corpus.val}
        write_atomically(self.path / "validation.json", json.dumps(held_out, indent=1))
        for name in ("stages", "samples"):
            (self.path / name).mkdir(exist_ok=True)

    def record_epoch(
        self, stage: int, position: Position, samples: Sequence[str], best: ModelFile | None
    ) -> None:
        if best:
            best.save(self.best(stage), exact=True)
            best.save(self.model)
        name = f"stage-{stage}-epoch-{position.epoch:03}.txt"
        write_atomically(self.path / "samples" / name, "".join(f"{line}\n" for line in samples))
        self.write_metrics()

    def publish(self, stage: int) -> None:
        ModelFile.load(self.best(stage)).save(self.model)

    @property
    def history(self) -> list[dict[str, Any]]:
        return [row for rows in self.histories.values() for row in rows]

    def write_metrics(self) -> None:
        lines = "".join(f"{json.dumps(row)}\n" for row in self.history)
        write_atomically(self.path / "metrics.jsonl", lines)

    def draw_curves(self) -> None:
        from captioner.outputs.curves import draw_curves

        if self.history:
            draw_curves(self.history, self.path / "curves.png")


def _as_recorded(recipe: Recipe) -> Any:
    return json.loads(msgspec.json.encode(recipe))


def _differences(before: Any, now: Any, name: str) -> Iterator[str]:
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        before, now = dict(enumerate(before, 1)), dict(enumerate(now, 1))
    if isinstance(before, Mapping) and isinstance(now, Mapping):
        # More epochs continue a run, and a setting newer than the run was at its default.
        for key in before:
            if key != "epochs":
                yield from _differences(before[key], now.get(key), f"{name} {key}".strip())
    elif isinstance(before, list) and isinstance(now, list):
        yield f"{name}: there were {len(before)}, now {len(now)}"
    elif before != now:
        yield f"{name}: was {before}, now {now}"
