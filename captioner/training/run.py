"""What `captioner train` does: settles the recipe, reads the data, and starts a trainer."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from msgspec.structs import replace

from captioner.data.annotations.entities import is_entities, read_phrases
from captioner.data.datasets import Item
from captioner.data.folders import path_list
from captioner.data.model_file import ModelFile
from captioner.errors import CaptionerError, UsageError
from captioner.evaluation.items import DataSource
from captioner.files import AnyPath
from captioner.labels.ownership import machine_labelled
from captioner.models.architectures import DECODERS
from captioner.runtime.matcher import MATCHING_ARCHS
from captioner.runtime.options import Device, Precision, RuntimeOptions
from captioner.training.captioning.trainer import CaptionTrainer
from captioner.training.corpus import build_corpus
from captioner.training.distributed import init_world
from captioner.training.matching.trainer import MatchingTrainer
from captioner.training.recipe import Recipe, built_in_recipes, load_recipe
from captioner.training.run_folder import RecipeOrigin, RunFolder, RunRecord
from captioner.training.trainer import TrainingResult

log = logging.getLogger(__name__)


def train(
    data: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    *,
    arch: str | None = None,
    recipe: AnyPath | Recipe | None = None,
    start_from: AnyPath | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    limit: int | None = None,
    images: AnyPath | Sequence[AnyPath] = (),
    extra: AnyPath | Sequence[AnyPath] = (),
    caption_key: str | None = None,
    image_key: str | None = None,
    exclude: str | Sequence[str] = (),
    all_labels: bool = False,
    data_folder: AnyPath | None = None,
    mirror: str | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder_folder: AnyPath | None = None,
) -> TrainingResult:
    """Train a model into the folder `out`, or go on with the run that is there.

    `images` says where the pictures are for each set of `data` and then of `extra`, in order.
    Captions that `caption` wrote and no person has approved are left out, unless `all_labels`.
    """
    paths, extras, folders = map(path_list, (data, extra, images))
    if len(folders) > len(paths + extras):
        raise UsageError("There are more folders of pictures than data sets.")
    runtime = RuntimeOptions(device, precision, encoder_folder)
    store = Path(data_folder) if data_folder else None
    sources = [
        DataSource(path, pictures, store, mirror, caption_key, image_key, exclude)
        for path, pictures in zip_longest(paths + extras, map(Path, folders))
    ]
    parent = None if start_from is None else ModelFile.load(start_from)
    folder = RunFolder(Path(out))
    options = _RecipeOptions(recipe, arch, epochs, seed, parent, begun := folder.begun())
    usual = options.usual(has_boxes=any(is_entities(Path(path)) for path in paths))
    settled, origin = options.settle(folder, usual)
    with (
        init_world(runtime.choose_device()) as world,
        folder.locked() if world.is_main else nullcontext(),
    ):
        all_labels |= bool(begun and not begun.origin)  # as a run of 0.3.0 began
        sets = [x.examples(limit) if all_labels else _by_people(x, limit) for x in sources]
        corpus = build_corpus(sets[: len(paths)], sets[len(paths) :], settled.seed)
        if not (begun or recipe or limit) and usual == "default" and corpus.is_small:
            settled, origin = options.settle(folder, "fine-tune")  # many short epochs
        if settled.arch in MATCHING_ARCHS:
            phrases = {
                example.picture: read_phrases(path, example.name)
                for path, examples in zip(map(Path, paths), sets, strict=False)
                if is_entities(path)
                for example in examples
            }
            corpus = corpus.with_phrases(phrases)
        trainer = MatchingTrainer if settled.arch in MATCHING_ARCHS else CaptionTrainer
        return trainer(settled, corpus, parent, folder, world, runtime).run(origin)


def _by_people(source: DataSource, limit: int | None) -> list[Item]:
    """The examples less those whose caption is known to be the machine's alone."""
    examples = source.examples(limit)
    files = [str(x.picture) for x in examples if isinstance(x.picture, Path)]
    if source.data == "coco" or not (found := machine_labelled(Path(source.data), files)):
        return examples
    if limit:  # which counts only the ones that are kept
        names = {x.name for x in _by_people(source, None)}
        return source.examples(limit, entries=[x for x in source.entries() if x.file_name in names])
    if not (kept := [x for x in examples if str(x.picture) not in found]):
        raise CaptionerError(
            f"{source.data}: every caption is the machine's own. Correct or approve some with "
            "`captioner review`, or take them as they are with --all-labels."
        )
    message = "%s: left out %s captions that no person wrote or approved. --all-labels takes them."
    log.warning(message, source.data, f"{len(found):,}")
    return kept


@dataclass(frozen=True)
class _RecipeOptions:
    named: AnyPath | Recipe | None
    arch: str | None
    epochs: int | None
    seed: int | None
    parent: ModelFile | None
    begun: RunRecord | None

    def usual(self, *, has_boxes: bool) -> str:
        """The built-in recipe for a run that names none."""
        arch = self.parent.header.arch if self.parent else self.arch
        if arch is None or arch not in MATCHING_ARCHS:
            return "fine-tune" if self.parent else "default"
        of_regions = self.parent.header.settings["regions"] > 1 if self.parent else has_boxes
        return f"{arch}-regions" if of_regions and arch != "alignment" else arch

    def settle(self, folder: RunFolder, usual: str) -> tuple[Recipe, RecipeOrigin | None]:
        """A begun run keeps its own recipe, since a built-in one may have changed since."""
        named, parent, begun = self.named or usual, self.parent, self.begun
        name = named if isinstance(named, str) and named in built_in_recipes() else ""
        if parent and self.arch not in (None, parent.header.arch):
            raise UsageError(
                f"--arch is {self.arch}, but the model to start from is {parent.header.arch}."
            )
        if begun and name and not (self.named and begun.origin and begun.origin.name != name):
            log.info("The run goes on with the recipe that it began with, in its run.json.")
            origin = begun.origin
            recipe = begun.recipe.with_stage_epochs(origin.epochs) if origin else begun.recipe
        else:
            recipe = named if isinstance(named, Recipe) else load_recipe(named)
            decoder = DECODERS.get(parent.header.arch if parent else self.arch or recipe.arch)
            if name and decoder and not decoder.has_two_views and recipe.arch == "adaptive":
                recipe = recipe.for_one_view()
            if parent:  # the shipped model's sizes may have changed since the run began
                is_same = begun and begun.parent == parent.identity
                recipe = recipe.sized_as(ModelFile.load(folder.best(0)) if is_same else parent)
            origin = RecipeOrigin(name, [stage.epochs for stage in recipe.stages])
        seed = recipe.seed if self.seed is None else self.seed
        recipe = replace(recipe, arch=self.arch or recipe.arch, seed=seed)
        if recipe.arch not in (archs := [*DECODERS, *MATCHING_ARCHS]):
            raise UsageError(f"No architecture is named {recipe.arch!r}: {', '.join(archs)}.")
        if seed < 0:
            raise UsageError("The seed cannot be negative.")
        return recipe if self.epochs is None else recipe.with_epochs(self.epochs), origin
