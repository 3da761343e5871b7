"""What a run needs to know about a kind of model: captioners, or matchers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from captioner.data.model_file import ModelFile, Projection
from captioner.errors import UsageError
from captioner.features.cache import FeatureCache
from captioner.runtime.encoder import EncoderRunner
from captioner.scoring.report import Report
from captioner.training.batches import Inputs
from captioner.training.corpus import Corpus, Item
from captioner.training.objective import Objective
from captioner.training.preparation import Supplies
from captioner.training.recipe import Recipe, Stage


@dataclass(frozen=True)
class Family(ABC):
    recipe: Recipe
    parent: ModelFile | None
    supplies: Supplies

    @abstractmethod
    def check(self, corpus: Corpus) -> None:
        """Refuse a recipe or data that the architecture cannot use, before any work is done."""

    @abstractmethod
    def first_model(
        self, corpus: Corpus, encoder: EncoderRunner, projection: Projection
    ) -> ModelFile: ...

    def completed(self, first: ModelFile, corpus: Corpus, cache: FeatureCache) -> ModelFile:
        """The first model with whatever it still needs from the pictures' features."""
        return first

    @abstractmethod
    def objective(
        self, model: ModelFile, inputs: Inputs, corpus: Corpus, stage: Stage
    ) -> Objective: ...

    @abstractmethod
    def test(
        self, model: ModelFile, inputs: Inputs, items: Sequence[Item], device: str
    ) -> Report: ...

    def _check_objectives(self, known: Sequence[str]) -> None:
        for stage in self.recipe.stages:
            if stage.objective not in known:
                raise UsageError(
                    f"The {self.recipe.arch} model cannot train by {stage.objective}. "
                    f"Its objectives are {', '.join(known)}."
                )

    def _refuse_adaptive_settings(self) -> None:
        model, stages = self.recipe.model, self.recipe.stages
        if model.members > 1 or any(x.feature_rate != 1 or x.cell_dropout for x in stages):
            raise UsageError(
                "members, feature_rate and cell_dropout are for the adaptive and spatial models, "
                f"not for {self.recipe.arch}."
            )
