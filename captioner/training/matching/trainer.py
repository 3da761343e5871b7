"""How a run trains a model that matches words to pictures."""

from captioner.data.model_file import ModelFile, Projection
from captioner.errors import UsageError
from captioner.evaluation.job import report_on
from captioner.features.text import TextCache
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.torch_matcher import load_matcher
from captioner.scoring.report import Report, SystemReport
from captioner.training.batches import Inputs
from captioner.training.matching.alignment import MaxMargin, Snippets
from captioner.training.matching.base import measure
from captioner.training.matching.boxes import Boxes
from captioner.training.matching.first_model import first_matcher
from captioner.training.matching.ranking import CanonicalCorrelation, HardNegatives, Ranking
from captioner.training.objective import Objective
from captioner.training.trainer import Trainer

_OBJECTIVES: dict[str, dict[str, type[Objective]]] = {
    "two-branch": {"boxes": Boxes, "ranking": Ranking, "hard-negatives": HardNegatives},
    "cca": {"boxes": Boxes, "cca": CanonicalCorrelation},
    "alignment": {"boxes": Boxes, "max-margin": MaxMargin, "snippets": Snippets},
}


class MatchingTrainer(Trainer):
    @property
    def objectives(self) -> dict[str, type[Objective]]:
        return _OBJECTIVES[self.recipe.arch]

    def check(self) -> None:
        arch, sizes, corpus = self.recipe.arch, self.recipe.model, self.corpus
        if sizes.members > 1:
            raise UsageError(f"members is for the adaptive and spatial models, not for {arch}.")
        super().check()
        if any(not item.picture for item in corpus.train + corpus.val):
            raise UsageError(f"The {arch} model cannot learn without pictures.")
        has_boxes = all(any(x.phrases for x in split) for split in (corpus.train, corpus.val))
        if arch != "alignment" and sizes.regions > 1 and not has_boxes:
            raise UsageError(
                "A model of regions needs phrases with boxes, to learn from and to validate on: "
                "name a folder in the Flickr30k Entities layout."
            )

    def first_model(
        self, encoder: EncoderRunner, projection: Projection, texts: TextCache
    ) -> ModelFile:
        return self.parent or first_matcher(
            self.recipe, self.corpus, encoder, projection, texts.encode
        )

    def test(self, model: ModelFile, inputs: Inputs) -> Report:
        matcher, items = load_matcher(model).to(self.world.device), self.corpus.test
        scores = measure(model, matcher, inputs, items)
        return report_on("test", len(items), SystemReport("test", scores))
