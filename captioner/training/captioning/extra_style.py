"""Teaches a trained decoder the extra sets' style, for the subjects that its own set lacks.

Only a second output layer learns, since training the rest too wears the first style away. It is
the subject that decides: a classifier between the sets would learn how their files were compressed.
"""

import numpy as np
import torch
from msgspec.structs import replace

from captioner.arrays import Floats, Ints
from captioner.captioning.recognition import Recognizer
from captioner.data.model_file import ModelFile
from captioner.evaluation.items import with_pictures
from captioner.training.batches import Inputs
from captioner.training.captioning.cross_entropy import CrossEntropy
from captioner.training.corpus import Corpus
from captioner.training.objective import Validation, cut
from captioner.training.stages import ExtraStyleStage, Stage

_RAREST = 1e-6
_HELD_OUT, _BATCH = 30, 256  # one picture in so many validates


def with_rarity(model: ModelFile, train: Floats, val: Floats, share: float) -> ModelFile:
    """From pooled vectors [pictures, G]. That `share` of `val` has a rarity above 1."""
    look = Recognizer(model).look
    rarity = -np.log(np.mean([seen.own for seen in look(train)], 0) + _RAREST)  # [concepts]
    bar = np.quantile([seen.own @ rarity for seen in look(val)], [1 - share])
    return model.with_part("extra_style", {"rarity": rarity, "bar": bar.astype(np.float32)})


def _with_head(model: ModelFile) -> ModelFile:
    """The second output layer starts as a copy of the first."""
    first = {k: v for k, v in model.part("network").items() if k.startswith(("mix.", "output."))}
    header = replace(model.header, settings=model.header.settings | {"extra_head": True})
    return ModelFile(header, model.tensors).with_part("network.extra_head", first)


class ExtraStyle(CrossEntropy):
    stage: ExtraStyleStage

    def __init__(self, model: ModelFile, inputs: Inputs, corpus: Corpus, stage: Stage) -> None:
        usual = [x for x in with_pictures(corpus.train) if not x.is_extra]
        extra = [x for x in with_pictures(corpus.train) if x.is_extra]
        val, settings = with_pictures(corpus.val), model.header.settings
        self._is_possible = bool(
            usual and val and len(extra) > 1 and settings["cue"] and settings["members"] == 1
        )
        if self._is_possible:
            assert isinstance(stage, ExtraStyleStage)
            pooled = inputs.cache.sample_pooled(usual), inputs.cache.sample_pooled(val)
            model = with_rarity(_with_head(model), *pooled, stage.rare_share)
        super().__init__(model, inputs, Corpus(extra or corpus.train, [], []), stage)
        held_out = {x.key for x in extra[::_HELD_OUT]}
        self._is_held_out = np.array([x.key in held_out for x in self.items])
        for name, weight in self.network.named_parameters():
            weight.requires_grad_(name.startswith("extra_head."))

    def obstacle(self) -> str | None:
        needs = "it needs one decoder with concepts, and pictures in its own and in the extra sets"
        return None if self._is_possible else needs

    def kinds(self, epoch: int, random: np.random.Generator) -> list[Ints]:
        return [random.permutation(np.flatnonzero(~self._is_held_out))]

    @torch.no_grad()
    def validate(self) -> Validation:
        examples = np.flatnonzero(self._is_held_out)
        losses = (self(batch, batch.tolist())[1]["loss"] for batch in cut(examples, _BATCH))
        loss = float(sum(losses)) / len(examples)
        return Validation({"val_loss": loss}, -loss)
