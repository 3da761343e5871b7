"""How a run trains a model that matches words to pictures."""

from collections.abc import Sequence

from captioner import __version__
from captioner.data.model_file import ModelFile, Projection
from captioner.errors import UsageError
from captioner.features.text import TEXT_WIDTH
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.torch_matcher import load_matcher
from captioner.scoring.report import Report, SystemReport
from captioner.training.batches import Inputs
from captioner.training.corpus import Corpus, Item
from captioner.training.family import Family
from captioner.training.matching.alignment import MaxMargin, Snippets
from captioner.training.matching.base import MatchingObjective, measure
from captioner.training.matching.boxes import Boxes
from captioner.training.matching.first_model import first_matcher
from captioner.training.matching.ranking import CanonicalCorrelation, HardNegatives, Ranking
from captioner.training.objective import Objective
from captioner.training.recipe import Stage

_OBJECTIVES: dict[str, dict[str, type[MatchingObjective]]] = {
    "two-branch": {"boxes": Boxes, "ranking": Ranking, "hard-negatives": HardNegatives},
    "cca": {"boxes": Boxes, "cca": CanonicalCorrelation},
    "alignment": {"boxes": Boxes, "max-margin": MaxMargin, "snippets": Snippets},
}


class Matchers(Family):
    def check(self, corpus: Corpus) -> None:
        arch, sizes = self.recipe.arch, self.recipe.model
        self._refuse_adaptive_settings()
        self._check_objectives(list(_OBJECTIVES[arch]))
        if any(not item.picture for item in corpus.train + corpus.val):
            raise UsageError(f"The {arch} model cannot learn without pictures.")
        if sizes.joint > TEXT_WIDTH:
            raise UsageError(f"[model] joint can be at most {TEXT_WIDTH}, the text's own width.")
        has_boxes = all(any(x.phrases for x in split) for split in (corpus.train, corpus.val))
        if arch != "alignment" and sizes.regions > 1 and not has_boxes:
            raise UsageError(
                "A model of regions needs phrases with boxes, to learn from and to validate on: "
                "name a folder in the Flickr30k Entities layout."
            )

    def first_model(
        self, corpus: Corpus, encoder: EncoderRunner, projection: Projection
    ) -> ModelFile:
        clip = self.supplies.texts.encode
        return self.parent or first_matcher(self.recipe, corpus, encoder, projection, clip)

    def objective(
        self, model: ModelFile, inputs: Inputs, corpus: Corpus, stage: Stage
    ) -> Objective:
        kind = _OBJECTIVES[self.recipe.arch][stage.objective]
        return kind(model, inputs, corpus, stage, self.supplies.texts.encode)

    def test(self, model: ModelFile, inputs: Inputs, items: Sequence[Item], device: str) -> Report:
        matcher = load_matcher(model).to(device)
        scores = measure(model, matcher, inputs, items, self.supplies.texts.encode)
        signature = f"captioner:{__version__}|split:test|pictures:{len(items)}"
        return Report(signature, (SystemReport("test", scores),))
