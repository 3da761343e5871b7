"""How a run trains a model that writes captions, alone or as a committee."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext

from msgspec.structs import replace

from captioner.data.model_file import ModelFile, Projection
from captioner.errors import UsageError
from captioner.evaluation.items import with_pictures
from captioner.features.cache import FeatureCache
from captioner.features.text import TextCache
from captioner.models.architectures import DECODERS
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.torch_decoder import load_decoder
from captioner.runtime.torch_graphs import mixed_precision
from captioner.scoring.report import Report, score_captions
from captioner.training.batches import Inputs
from captioner.training.captioning.base import write_captions
from captioner.training.captioning.cross_entropy import CrossEntropy
from captioner.training.captioning.extra_style import ExtraStyle
from captioner.training.captioning.first_model import first_model, with_pictures_known
from captioner.training.captioning.self_critical import SelfCritical
from captioner.training.objective import Objective, Validation
from captioner.training.stages import CaptionStage, CrossEntropyStage
from captioner.training.trainer import Outcome, Trainer

log = logging.getLogger(__name__)


class CaptionTrainer(Trainer):
    @property
    def objectives(self) -> dict[str, type[Objective]]:
        return {
            "cross-entropy": CrossEntropy,
            "self-critical": SelfCritical,
            "extra-style": ExtraStyle,
        }

    def check(self) -> None:
        super().check()
        arch, is_committee = self.recipe.arch, self.recipe.model.members > 1
        stages = [x for x in self.recipe.stages if isinstance(x, CaptionStage)]
        if DECODERS[arch].needs_grid and any(not x.picture for x in self.corpus.train):
            raise UsageError(f"The {arch} model cannot learn without pictures.")
        needs_views = is_committee or any(x.feature_rate != 1 or x.cell_dropout for x in stages)
        if needs_views and not DECODERS[arch].has_two_views:
            raise UsageError(
                "members, feature_rate and cell_dropout are for the adaptive and spatial models, "
                f"not for {arch}."
            )
        if is_committee and not self.parent and any(x.encoder_learning_rate for x in stages):
            raise UsageError("Members share one encoder. Tune it afterwards, with --from.")

    def first_model(
        self, encoder: EncoderRunner, projection: Projection, texts: TextCache
    ) -> ModelFile:
        return first_model(self.recipe, self.corpus, encoder, projection, self.parent, texts)

    def completed(self, first: ModelFile, cache: FeatureCache) -> ModelFile:
        if first.part("familiar"):
            return first
        return with_pictures_known(first, self.recipe, self.corpus, self.parent, cache)

    def test(self, model: ModelFile, inputs: Inputs) -> Report:
        decoder, items = load_decoder(model).to(self.world.device), with_pictures(self.corpus.test)
        captions, _ = write_captions(model, decoder, inputs, items)
        return score_captions([item.entry for item in items], {"test": captions})

    def _train(self) -> Outcome:
        """Each member of a new committee is a run of its own, in a folder within this one."""
        recipe, world, count = self.recipe, self.world, self.recipe.model.members
        if count == 1 or self.parent:
            return super()._train()
        members = []
        for place in range(count):
            log.info("Member %d of %d.", place + 1, count)
            alone = replace(
                recipe, model=replace(recipe.model, members=1), seed=recipe.seed + place
            )
            folder = self.folder.member(place + 1)
            member = CaptionTrainer(alone, self.corpus, None, folder, world, self.runtime)
            with folder.locked() if world.is_main else nullcontext():
                last, _ = member._write_model(None)
            members.append(ModelFile.load(folder.best(last)))
        self.corpus = member.corpus  # without the unreadable pictures
        if world.is_main:
            _joined(members).save(self.folder.best(0), exact=True)
        world.barrier()
        objective = self._objective_after(CrossEntropyStage(), 0).to(world.device).eval()
        with mixed_precision(world.device, enabled=self.runtime.precision != "float32"):
            return 0, world.from_main(objective.validate, Validation).scores


def _joined(members: Sequence[ModelFile]) -> ModelFile:
    """The members have learnt from the same data, so they differ only in their networks."""
    first = members[0]
    header = replace(first.header, settings=first.header.settings | {"members": len(members)})
    model = ModelFile(
        header, {k: v for k, v in first.tensors.items() if not k.startswith("network.")}
    )
    for place, member in enumerate(members):
        model = model.with_part(f"network.seats.{place}", member.part("network"))
    return model
