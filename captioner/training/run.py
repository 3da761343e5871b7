"""A whole training run: what `captioner train` does."""

import logging
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from functools import partial
from itertools import zip_longest
from pathlib import Path

from msgspec.structs import replace

from captioner.data.annotations.entities import is_entities, read_phrases
from captioner.data.datasets import load_dataset
from captioner.data.encoders import CLIP, EncoderSpec
from captioner.data.model_file import ModelFile
from captioner.errors import UsageError
from captioner.features.cache import FeatureCache
from captioner.features.projection import find_projection
from captioner.files import AnyPath
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.matcher import MATCHING_ARCHS
from captioner.runtime.options import Device, Precision, RuntimeOptions, choose_device
from captioner.runtime.torch_encoder import describe_encoder
from captioner.runtime.torch_graphs import mixed_precision
from captioner.scoring.report import Report
from captioner.training.captioning.committee import joined, member_recipes
from captioner.training.checkpoint import read_position
from captioner.training.corpus import Corpus, build_corpus, with_pictures
from captioner.training.distributed import Team, join_team
from captioner.training.loop import Loop, is_finished
from captioner.training.objective import Objective, Validation
from captioner.training.preparation import Supplies
from captioner.training.recipe import Recipe, Stage, earlier_recipes
from captioner.training.run_folder import RunFolder
from captioner.training.settle import FAMILIES, settled_recipe, usual_recipe

log = logging.getLogger(__name__)

_Outcome = tuple[int, dict[str, float]]  # the stage with the final model, and its validation scores


@dataclass(frozen=True)
class TrainingResult:
    model: Path
    before: dict[str, float] | None  # the validation scores of the model that it started from
    validation: dict[str, float]
    test: Report | None


def train(
    data: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    *,
    arch: str | None = None,
    recipe: str | Path | Recipe | None = None,
    start_from: AnyPath | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    limit: int | None = None,
    images: AnyPath | Sequence[AnyPath] = (),
    extra: Sequence[AnyPath] = (),
    data_folder: Path | None = None,
    mirror: str | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder_folder: Path | None = None,
) -> TrainingResult:
    """Train a model into the folder `out`, or go on with the run that is there.

    `images` says where the pictures are for each set of `data` and then of `extra`, in order.
    """
    parent = None if start_from is None else ModelFile.load(start_from)
    sources, folders = ([x] if isinstance(x, str | os.PathLike) else x for x in (data, images))
    if len(folders) > len(sources) + len(extra):
        raise UsageError("There are more folders of pictures than data sets.")
    folder = RunFolder(Path(out))
    sized = parent and folder.first_model_from(parent)
    named = recipe or usual_recipe(arch, parent, sources)
    resolved = settled_recipe(named, arch, sized, epochs, seed)
    earlier = (settled_recipe(x, arch, sized, epochs, seed) for x in earlier_recipes(named))
    resolved = next(filter(folder.was_begun_with, earlier), resolved)
    runtime = RuntimeOptions(device, precision, encoder_folder)
    load = partial(load_dataset, limit=limit, data_folder=data_folder, mirror=mirror)
    with (
        join_team(choose_device(device)) as team,
        _locked_by_leader(folder, team),
    ):
        paths = zip_longest([os.fspath(x) for x in (*sources, *extra)], map(Path, folders))
        loaded = [load(path, images=pictures) for path, pictures in paths]
        sets, extra_sets = loaded[: len(sources)], loaded[len(sources) :]
        corpus = build_corpus(sets, extra_sets, resolved.seed)
        if not (recipe or limit) and named == "default" and corpus.is_small:
            resolved = settled_recipe("fine-tune", arch, sized, epochs, seed)  # many short epochs
        if resolved.arch in MATCHING_ARCHS:
            phrases = {
                example.picture: read_phrases(Path(path), example.name)
                for path, examples in zip(sources, sets, strict=True)
                if is_entities(Path(path))
                for example in examples
            }
            corpus = corpus.with_phrases(phrases)
        return _Run(resolved, corpus, parent, folder, team, runtime).complete()


@dataclass
class _Run:
    recipe: Recipe
    corpus: Corpus
    parent: ModelFile | None
    folder: RunFolder
    team: Team
    runtime: RuntimeOptions

    def complete(self) -> TrainingResult:
        _, validation = self._train()
        before = _scores(self.folder.history[0]) if self.parent else None
        return TrainingResult(self.folder.model, before, validation, self._test())

    def _train(self) -> _Outcome:
        """Write the model."""
        self.supplies = Supplies(self.team, self.runtime)
        self.family = FAMILIES[self.recipe.arch](self.recipe, self.parent, self.supplies)
        self.family.check(self.corpus)
        if self.team.leads:
            self.folder.claim(self.recipe, self.corpus, self.parent)
        # A committee that is fine-tuned learns as one model.
        is_new_committee = self.recipe.model.members > 1 and not self.parent
        last, validation = self._train_members() if is_new_committee else self._train_stages()
        if self.team.leads:
            self.folder.publish(last)
        self.team.wait()
        return last, validation

    def _train_members(self) -> _Outcome:
        """Each is a run of its own, in a folder within this one."""
        members = []
        for number, recipe in enumerate(member_recipes(self.recipe), 1):
            log.info("Member %d of %d.", number, self.recipe.model.members)
            folder = self.folder.member(number)
            run = _Run(recipe, self.corpus, None, folder, self.team, self.runtime)
            with _locked_by_leader(folder, self.team):
                last, _ = run._train()
            members.append(ModelFile.load(folder.best(last)))
        self.corpus = run.corpus  # without the unreadable pictures
        if self.team.leads:
            joined(members).save(self.folder.best(0), exact=True)
        self.team.wait()
        objective = self._objective(Stage(), 0).to(self.team.device).eval()
        with mixed_precision(self.team.device, enabled=self.runtime.precision != "float32"):
            return 0, self.team.from_leader(objective.validate, Validation).scores

    def _train_stages(self) -> _Outcome:
        self._prepare()
        last, validation = 0, {}
        for number, stage in enumerate(self.recipe.stages, 1):
            if stage.epochs and (scores := self._run_stage(number, stage, last)):
                last, validation = number, scores
        if not last:
            raise UsageError("No stage of the recipe can use this data.")
        if self.team.leads:
            self.folder.write_metrics()
        return last, validation

    def _encoder_spec(self) -> EncoderSpec:
        wanted = self.recipe.encoder
        if self.parent:
            return self.parent.header.encoder
        if wanted.name == CLIP.name:
            return replace(CLIP, size=wanted.size)
        return describe_encoder(wanted.name, wanted.size, self.runtime.encoder_folder)

    def _prepare(self) -> None:
        """Encode the pictures, leave out the unreadable ones, and make the first model."""
        corpus, first = self.corpus, self.folder.best(0)
        source = ModelFile.load(first) if first.exists() else self.parent
        spec = source.header.encoder if source else self._encoder_spec()
        tuned = source.part("encoder") if source else {}
        encoder = EncoderRunner(spec, tuned, self.team.device, self.runtime)
        self.team.wait()
        if self.team.leads and not first.exists():
            pictures = [item.picture for item in corpus.train if item.picture is not None]
            channels, key = self.recipe.encoder.channels, corpus.summary()["train"]
            projection = (
                source.projection if source else find_projection(encoder, channels, pictures, key)
            )
            self.family.first_model(corpus, encoder, projection).save(first, exact=True)
        self.team.wait()
        model = ModelFile.load(first)
        cache = FeatureCache(encoder, model.projection)
        items = corpus.train + corpus.val + corpus.test
        self.corpus = corpus.without(self.supplies.encode(cache, items))
        if self.team.leads:
            completed = self.family.completed(model, self.corpus, cache)
            if completed is not model:
                completed.save(first, exact=True)
        self.team.wait()
        counts = (f"{len(with_pictures(getattr(self.corpus, f.name))):,}" for f in fields(Corpus))
        log.info("Pictures: %s to train, %s to validate, %s to test.", *counts)

    def _objective(self, stage: Stage, after: int) -> Objective:
        model = ModelFile.load(self.folder.best(after))
        inputs = self.supplies.inputs(model, self.corpus, stage)
        return self.family.objective(model, inputs, self.corpus, stage)

    def _run_stage(self, number: int, stage: Stage, after: int) -> dict[str, float] | None:
        """Train on from the best model of the stage `after`; return the best epoch's scores."""
        origin = ModelFile.load(self.folder.best(after)).digest
        position = read_position(self.folder.checkpoint(number), origin)
        self.folder.histories[number] = position.history
        if not is_finished(position, stage.epochs, stage.patience):
            objective = self._objective(stage, after)
            if reason := objective.obstacle():
                log.info("Stage %d is skipped: %s.", number, reason)
                return None
            is_exact = self.runtime.precision == "float32"
            Loop(
                objective,
                number,
                position,
                self.folder,
                self.team,
                seed=self.recipe.seed,
                full_precision=is_exact,
            ).run(is_trained=bool(after or self.parent))
            self.team.wait()
        return next(_scores(row) for row in position.history if row["epoch"] == position.best_epoch)

    def _test(self) -> Report | None:
        items = with_pictures(self.corpus.test)
        if not items:
            return None
        model = ModelFile.load(self.folder.model)
        test_only = Corpus([], [], items)
        inputs = self.supplies.inputs(model, test_only, Stage())
        return self.family.test(model, inputs, items, self.team.device) if self.team.leads else None


def _locked_by_leader(folder: RunFolder, team: Team) -> AbstractContextManager[None]:
    return folder.locked() if team.leads else nullcontext()


def _scores(row: dict[str, float]) -> dict[str, float]:
    return {
        k: v for k, v in row.items() if k not in ("stage", "epoch", "seconds", "loss", "reward")
    }
