"""The folder that a run writes, and from which the same command goes on."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from captioner.data.model_file import ModelFile
from captioner.errors import CaptionerError
from captioner.files import write_atomically
from captioner.settings import differences
from captioner.training.checkpoint import Position
from captioner.training.corpus import Corpus
from captioner.training.recipe import Recipe, parse_recipe

FORMAT_VERSION = 1
_LOCK = ".lock"
# What a system, or a kill in the first write, leaves in a folder that is otherwise empty.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", f".{'[0-9a-f]' * 12}.part")


class RecipeOrigin(msgspec.Struct, frozen=True):
    name: str  # of a built-in recipe; empty for any other
    epochs: list[int]  # of its stages, before --epochs shared them out anew


class RunRecord(msgspec.Struct, frozen=True):
    """run.json"""

    format: int
    parent: str | None = msgspec.field(name="from")
    data: dict[str, str]
    recipe: Recipe
    origin: RecipeOrigin | None = None  # not recorded up to 0.3.0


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

    def begun(self) -> RunRecord | None:
        """The run to go on with, if one has got as far as a first model. Refuses other folders."""
        record = self._record()
        if not record and (names := [x.name for x in self.path.glob("*") if not _is_litter(x)]):
            raise CaptionerError(
                f"{self.path} holds {min(names)}, and is not a run folder with a readable "
                "run.json. Name a new or empty folder with --out."
            )
        # Until a committee is joined, its first member tells how far it has come.
        run = self if self.model.exists() or self.best(0).exists() else self.member(1)
        if run.model.exists() and not run.best(0).exists():
            raise CaptionerError(
                f"{run.path} holds a trained model, but no longer the stages/ to go on from. "
                "Choose another --out; --from trains the model further."
            )
        return record if run.best(0).exists() else None

    def _record(self) -> RunRecord | None:
        with suppress(FileNotFoundError, msgspec.DecodeError, ValueError, KeyError, TypeError):
            stored = json.loads((self.path / "run.json").read_bytes())
            if stored["format"] > FORMAT_VERSION and "recipe" in stored:
                raise CaptionerError(f"{self.path} is from a later version. Upgrade captioner.")
            stored["recipe"] = parse_recipe(dict(stored["recipe"]), is_stored=True).as_table()
            return msgspec.convert(stored, RunRecord)
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.begun()  # not even the lock is written into someone else's folder
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.path / _LOCK, timeout=0):
                for partial in (self.path / "stages").glob(".*"):  # left by a kill
                    partial.unlink()
                yield
        except Timeout as error:
            raise CaptionerError(f"Another run is writing to {self.path}.") from error

    def claim(
        self, recipe: Recipe, origin: RecipeOrigin | None, corpus: Corpus, parent: ModelFile | None
    ) -> None:
        """Record the run's settings, or check that they are those it was begun with."""
        identity = parent.identity if parent else None
        record = RunRecord(FORMAT_VERSION, identity, corpus.summary(), recipe, origin)
        stored = msgspec.to_builtins(self.begun() or record)
        if changes := differences(stored, record, ignore=("epochs", "origin")):
            refusal = f"{self.path} holds a run with other settings. Choose another --out."
            raise CaptionerError("\n  ".join([refusal, *changes]))
        settings = msgspec.to_builtins(record) | {"recipe": recipe.as_table()}
        write_atomically(self.path / "run.json", json.dumps(settings, indent=2))
        write_atomically(self.path / "recipe.toml", msgspec.toml.encode(recipe.as_table()))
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


def _is_litter(path: Path) -> bool:
    return any(map(path.match, _LITTER)) or (path.name == _LOCK and not path.stat().st_size)
