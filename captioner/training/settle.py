"""Settles a run's recipe and family from the user's options and the model that it starts from."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from captioner.data.annotations.entities import is_entities
from captioner.data.model_file import ModelFile
from captioner.errors import UsageError
from captioner.files import AnyPath
from captioner.models.architectures import DECODERS
from captioner.runtime.matcher import MATCHING_ARCHS
from captioner.training.captioning.captioners import Captioners
from captioner.training.family import Family
from captioner.training.matching.matchers import Matchers
from captioner.training.recipe import EncoderRecipe, Recipe, load_recipe

FAMILIES: dict[str, type[Family]] = {
    **dict.fromkeys(DECODERS, Captioners),
    **dict.fromkeys(MATCHING_ARCHS, Matchers),
}


def usual_recipe(arch: str | None, parent: ModelFile | None, sources: Sequence[AnyPath]) -> str:
    arch = parent.header.arch if parent else arch
    if arch is None or arch not in MATCHING_ARCHS:
        return "fine-tune" if parent else "default"
    has_boxes = any(is_entities(Path(path)) for path in sources)
    of_regions = parent.header.settings["regions"] > 1 if parent else has_boxes
    return f"{arch}-regions" if of_regions and arch != "alignment" else arch


def settled_recipe(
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
        model = replace(recipe.model, members=header.settings.get("members", 1), **sizes)
        recipe = replace(recipe, arch=header.arch, encoder=encoder, model=model)
    if recipe.arch not in FAMILIES:
        raise UsageError(f"No architecture is named {recipe.arch!r}: {', '.join(FAMILIES)}.")
    if recipe.seed < 0:
        raise UsageError("The seed cannot be negative.")
    return recipe if epochs is None else recipe.with_epochs(epochs)
