"""How a run trains a model that writes captions."""

from collections.abc import Sequence

from captioner.data.annotations import Entry
from captioner.data.model_file import ModelFile, Projection
from captioner.errors import UsageError
from captioner.features.cache import FeatureCache
from captioner.models.architectures import DECODERS
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.torch_decoder import load_decoder
from captioner.scoring.report import Report, score_captions
from captioner.training.batches import Inputs
from captioner.training.captioning.base import CaptionObjective, write_captions
from captioner.training.captioning.cross_entropy import CrossEntropy
from captioner.training.captioning.first_model import first_model, with_prototypes
from captioner.training.captioning.self_critical import SelfCritical
from captioner.training.corpus import Corpus, Item
from captioner.training.family import Family
from captioner.training.objective import Objective
from captioner.training.recipe import Stage

_OBJECTIVES: dict[str, type[CaptionObjective]] = {
    "cross-entropy": CrossEntropy,
    "self-critical": SelfCritical,
}


class Captioners(Family):
    def check(self, corpus: Corpus) -> None:
        self._check_objectives(list(_OBJECTIVES))
        if DECODERS[self.recipe.arch].needs_grid and any(not x.picture for x in corpus.train):
            raise UsageError(f"The {self.recipe.arch} model cannot learn without pictures.")
        if not DECODERS[self.recipe.arch].has_two_views:
            self._refuse_adaptive_settings()
        is_tuning = any(stage.encoder_learning_rate for stage in self.recipe.stages)
        if is_tuning and self.recipe.model.members > 1 and not self.parent:
            raise UsageError("Members share one encoder. Tune it afterwards, with --from.")

    def first_model(
        self, corpus: Corpus, encoder: EncoderRunner, projection: Projection
    ) -> ModelFile:
        texts = self.supplies.texts
        return first_model(self.recipe, corpus, encoder, projection, self.parent, texts)

    def completed(self, first: ModelFile, corpus: Corpus, cache: FeatureCache) -> ModelFile:
        return first if first.part("familiar") else with_prototypes(first, corpus, cache)

    def objective(
        self, model: ModelFile, inputs: Inputs, corpus: Corpus, stage: Stage
    ) -> Objective:
        return _OBJECTIVES[stage.objective](model, inputs, corpus, stage)

    def test(self, model: ModelFile, inputs: Inputs, items: Sequence[Item], device: str) -> Report:
        captions, _ = write_captions(model, load_decoder(model).to(device), inputs, items)
        entries = [Entry(None, item.name, item.captions, "test") for item in items]
        return score_captions(entries, {"test": captions})
