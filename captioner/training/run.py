"""A whole training run: what `captioner train` does."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from functools import partial
from itertools import zip_longest
from pathlib import Path

from msgspec.structs import replace

from captioner.data.annotations.entities import is_entities, read_phrases
from captioner.data.datasets import load_dataset
from captioner.data.encoder_files import CLIP, EncoderSpec
from captioner.data.model_file import ModelFile
from captioner.errors import UsageError
from captioner.features.cache import FeatureCache
from captioner.features.projection import find_projection
from captioner.files import AnyPath
from captioner.models.architectures import DECODERS
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.matcher import MATCHING_ARCHS
from captioner.runtime.options import Device, Precision, RuntimeOptions, choose_device
from captioner.runtime.torch_encoder import describe_encoder
from captioner.scoring.report import Report
from captioner.training.captioners import Captioners
from captioner.training.checkpoint import read_position
from captioner.training.corpus import Corpus, build_corpus, with_pictures
from captioner.training.family import Family
from captioner.training.loop import Loop, is_finished
from captioner.training.matching.matchers import Matchers
from captioner.training.objective import Objective
from captioner.training.recipe import EncoderRecipe, Recipe, Stage, load_recipe
from captioner.training.run_folder import RunFolder
from captioner.training.supplies import Supplies
from captioner.training.team import Team, join_team

log = logging.getLogger(__name__)

_FAMILIES: dict[str, type[Family]] = {
    **dict.fromkeys(DECODERS, Captioners),
    **dict.fromkeys(MATCHING_ARCHS, Matchers),
}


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
    named = recipe or _usual_recipe(arch, parent, sources)
    resolved = _resolve(named, arch, parent, epochs, seed)
    runtime = RuntimeOptions(device, precision, encoder_folder)
    folder = RunFolder(Path(out))
    load = partial(load_dataset, limit=limit, data_folder=data_folder, mirror=mirror)
    with (
        join_team(choose_device(device)) as team,
        folder.locked() if team.leads else nullcontext(),
    ):
        paths = zip_longest([os.fspath(x) for x in (*sources, *extra)], map(Path, folders))
        loaded = [load(path, images=pictures) for path, pictures in paths]
        sets, extra_sets = loaded[: len(sources)], loaded[len(sources) :]
        corpus = build_corpus(sets, extra_sets, resolved.seed)
        if not (recipe or limit) and named == "default" and corpus.is_small:
            resolved = _resolve("fine-tune", arch, parent, epochs, seed)  # many short epochs
        if resolved.arch in MATCHING_ARCHS:
            phrases = {
                example.picture: read_phrases(Path(path), example.name)
                for path, examples in zip(sources, sets, strict=True)
                if is_entities(Path(path))
                for example in examples
            }
            corpus = corpus.with_phrases(phrases)
        return _Run(resolved, corpus, parent, folder, team, runtime).complete()


def _usual_recipe(arch: str | None, parent: ModelFile | None, sources: Sequence[AnyPath]) -> str:
    arch = parent.header.arch if parent else arch
    if arch is None or arch not in MATCHING_ARCHS:
        return "fine-tune" if parent else "default"
    has_boxes = any(is_entities(Path(path)) for path in sources)
    of_regions = parent.header.settings["regions"] > 1 if parent else has_boxes
    return f"{arch}-regions" if of_regions and arch != "alignment" else arch


def _resolve(
    named: str | Path | Recipe,
    arch: str | None,
    parent: ModelFile | None,
    epochs: int | None,
    seed: int | None,
) -> Recipe:
    recipe = named if isinstance(named, Recipe) else load_recipe(named)
    recipe = replace(recipe, arch=arch or recipe.arch, seed=recipe.seed if seed is None else seed)
    if parent:
        header = parent.header
        if arch not in (None, header.arch):
            raise UsageError(f"--arch is {arch}, but the model to start from is {header.arch}.")
        names = ("hidden", "embedding", "attention", "joint", "regions")
        sizes = {name: header.settings[name] for name in names if name in header.settings}
        encoder = EncoderRecipe(
            name=header.encoder.name, size=header.encoder.size, channels=header.settings["channels"]
        )
        model = replace(recipe.model, **sizes)
        recipe = replace(recipe, arch=header.arch, encoder=encoder, model=model)
    if recipe.arch not in _FAMILIES:
        raise UsageError(f"No architecture is named {recipe.arch!r}: {', '.join(_FAMILIES)}.")
    if recipe.seed < 0:
        raise UsageError("The seed cannot be negative.")
    return recipe if epochs is None else recipe.with_epochs(epochs)


@dataclass
class _Run:
    recipe: Recipe
    corpus: Corpus
    parent: ModelFile | None
    folder: RunFolder
    team: Team
    runtime: RuntimeOptions

    def complete(self) -> TrainingResult:
        self.supplies = Supplies(self.team, self.runtime)
        self.family = _FAMILIES[self.recipe.arch](self.recipe, self.parent, self.supplies)
        self.family.check(self.corpus)
        if self.team.leads:
            self.folder.claim(self.recipe, self.corpus, self.parent)
        self._prepare()

        last, validation = 0, {}
        for number, stage in enumerate(self.recipe.stages, 1):
            if stage.epochs and (scores := self._run_stage(number, stage, last)):
                last, validation = number, scores
        if not last:
            raise UsageError("No stage of the recipe can use this data.")
        if self.team.leads:
            self.folder.publish(last)
            self.folder.write_metrics()
        before = _scores(self.folder.history[0]) if self.parent else None
        return TrainingResult(self.folder.model, before, validation, self._test())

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
        self.team.wait()
        model = ModelFile.load(self.folder.model)
        test_only = Corpus([], [], items)
        inputs = self.supplies.inputs(model, test_only, Stage())
        return self.family.test(model, inputs, items, self.team.device) if self.team.leads else None


def _scores(row: dict[str, float]) -> dict[str, float]:
    return {
        k: v for k, v in row.items() if k not in ("stage", "epoch", "seconds", "loss", "reward")
    }
