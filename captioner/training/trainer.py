"""Takes a recipe through its stages. A subclass supplies what is particular to its models."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from captioner.data.model_file import ModelFile, Projection
from captioner.errors import UsageError
from captioner.evaluation.items import with_pictures
from captioner.features.cache import FeatureCache
from captioner.features.projection import find_projection
from captioner.features.text import TextCache
from captioner.outputs.score_tables import score_table
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.options import RuntimeOptions
from captioner.runtime.torch_encoder import describe_encoder
from captioner.scoring.report import Report
from captioner.training.batches import Inputs
from captioner.training.checkpoint import read_position
from captioner.training.corpus import Corpus
from captioner.training.distributed import World
from captioner.training.loop import Loop, is_finished
from captioner.training.objective import Objective
from captioner.training.recipe import Recipe
from captioner.training.run_folder import RecipeOrigin, RunFolder
from captioner.training.stages import Stage

log = logging.getLogger(__name__)

Outcome = tuple[int, dict[str, float]]  # the stage with the final model, and its validation scores


@dataclass(frozen=True)
class TrainingResult:
    model: Path
    before: dict[str, float] | None  # the validation scores of the model that it started from
    validation: dict[str, float]
    test: Report | None

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"model": str(self.model), "test": self.test and self.test.as_json()}

    def as_text(self) -> str:
        labelled = {"Validation before": self.before, "Validation": self.validation}
        lines = [
            f"{label}: " + ", ".join(f"{k} {v:.3f}" for k, v in scores.items())
            for label, scores in labelled.items()
            if scores
        ]
        tables = [score_table(self.test)] if self.test else []
        return "\n".join([*lines, *tables, f"Model: {self.model}"])


@dataclass
class Trainer(ABC):
    recipe: Recipe
    corpus: Corpus
    parent: ModelFile | None
    folder: RunFolder
    world: World
    runtime: RuntimeOptions

    @property
    @abstractmethod
    def objectives(self) -> Mapping[str, type[Objective]]:
        """Those that the architecture can train by."""

    def check(self) -> None:
        """Refuse a recipe or data that the architecture cannot use, before any work is done."""
        for stage in self.recipe.stages:
            if stage.objective not in self.objectives:
                raise UsageError(
                    f"The {self.recipe.arch} model cannot train by {stage.objective}. "
                    f"Its objectives are {', '.join(self.objectives)}."
                )

    @abstractmethod
    def first_model(
        self, encoder: EncoderRunner, projection: Projection, texts: TextCache
    ) -> ModelFile: ...

    def completed(self, first: ModelFile, cache: FeatureCache) -> ModelFile:
        """The first model with whatever it still needs from the pictures' features."""
        return first

    @abstractmethod
    def test(self, model: ModelFile, inputs: Inputs) -> Report: ...

    def run(self, origin: RecipeOrigin | None) -> TrainingResult:
        _, validation = self._write_model(origin)
        before = _scores(self.folder.history[0]) if self.parent else None
        report = None
        if items := with_pictures(self.corpus.test):
            model = ModelFile.load(self.folder.model)
            inputs = Inputs(model, Corpus([], [], items), Stage(), self.world, self.runtime)
            report = self.test(model, inputs) if self.world.is_main else None
        return TrainingResult(self.folder.model, before, validation, report)

    def _write_model(self, origin: RecipeOrigin | None) -> Outcome:
        self.check()
        if self.world.is_main:
            self.folder.claim(self.recipe, origin, self.corpus, self.parent)
        last, validation = self._train()
        if self.world.is_main:
            ModelFile.load(self.folder.best(last)).save(self.folder.model)
        self.world.barrier()
        return last, validation

    def _train(self) -> Outcome:
        self._prepare()
        last, validation = 0, {}
        for number, stage in enumerate(self.recipe.stages, 1):
            if stage.epochs and (scores := self._run_stage(number, stage, last)):
                last, validation = number, scores
        if not last:
            raise UsageError("No stage of the recipe can use this data.")
        if self.world.is_main:
            self.folder.write_metrics()
        return last, validation

    def _prepare(self) -> None:
        """Encode the pictures, leave out the unreadable ones, and make the first model."""
        corpus, first, device = self.corpus, self.folder.best(0), self.world.device
        source = ModelFile.load(first) if first.exists() else self.parent
        wanted, weights = self.recipe.encoder, self.runtime.encoder_folder
        if source:
            encoder = EncoderRunner.of_file(source, device, self.runtime)
        else:
            spec = describe_encoder(wanted.name, wanted.size, weights)
            encoder = EncoderRunner(spec, {}, device, self.runtime)
        self.world.barrier()
        if self.world.is_main and not first.exists():
            pictures = [item.picture for item in corpus.train if item.picture is not None]
            channels, key = wanted.channels, corpus.summary()["train"]
            projection = (
                source.projection if source else find_projection(encoder, channels, pictures, key)
            )
            texts = TextCache(encoder.spec.text_entry, device, weights)
            self.first_model(encoder, projection, texts).save(first, exact=True)
        self.world.barrier()
        model = ModelFile.load(first)
        cache = FeatureCache(encoder, model.projection)
        self.corpus = corpus.without(self.world.share_out(cache.fill, corpus.pictures))
        if self.world.is_main and (completed := self.completed(model, cache)) is not model:
            completed.save(first, exact=True)
        self.world.barrier()
        counts = (f"{len(with_pictures(x)):,}" for x in vars(self.corpus).values())
        log.info("Pictures: %s to train, %s to validate, %s to test.", *counts)

    def _objective_after(self, stage: Stage, after: int) -> Objective:
        model = ModelFile.load(self.folder.best(after))
        inputs = Inputs(model, self.corpus, stage, self.world, self.runtime)
        return self.objectives[stage.objective](model, inputs, self.corpus, stage)

    def _run_stage(self, number: int, stage: Stage, after: int) -> dict[str, float] | None:
        """Train on from the best model of the stage `after`; return the best epoch's scores."""
        origin = ModelFile.load(self.folder.best(after)).digest
        position = read_position(self.folder.checkpoint(number), origin)
        self.folder.histories[number] = position.history
        if not is_finished(position, stage.epochs, stage.patience):
            objective = self._objective_after(stage, after)
            if reason := objective.obstacle():
                log.info("Stage %d is skipped: %s.", number, reason)
                return None
            seed, is_exact = self.recipe.seed, self.runtime.precision == "float32"
            loop = Loop(objective, number, position, self.folder, self.world, seed, is_exact)
            loop.run(is_trained=bool(after or self.parent))
            self.world.barrier()
        return next(_scores(row) for row in position.history if row["epoch"] == position.best_epoch)


def _scores(row: dict[str, float]) -> dict[str, float]:
    others = ("stage", "epoch", "seconds", "loss", "reward")
    return {name: value for name, value in row.items() if name not in others}
