"""A recipe: every setting of a training run, read from TOML."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from captioner.captioning.options import MAX_LENGTH
from captioner.data.encoders import CLIP, SHIPPED_ENCODERS
from captioner.data.model_file import ModelFile
from captioner.errors import CaptionerError, UsageError
from captioner.files import AnyPath
from captioner.training.stages import (
    STAGE_KEYS,
    AnyStage,
    Count,
    CrossEntropyStage,
    RecipeTable,
    Share,
)

BUILT_IN = Path(__file__).parent / "recipes"
# Up to 0.3.0, a run's files gave each stage the keys of every objective, such as these.
_OF_FLAT_STAGES = {"label_smoothing", "samples", "margin", "ridge", "bonus"}

Width = Annotated[int, Meta(ge=2, le=8192)]


class EncoderRecipe(RecipeTable, frozen=True, kw_only=True):
    name: str = CLIP.name
    size: Annotated[int, Meta(ge=32, le=1024)] = CLIP.size
    channels: Width = 512


class ModelRecipe(RecipeTable, frozen=True, kw_only=True):
    hidden: Width = 512
    embedding: Width = 256
    attention: Width = 128
    dropout: Share = 0.3
    word_vectors: Literal["clip", "random"] = "clip"
    members: Annotated[int, Meta(ge=1, le=16)] = 1
    concepts: bool = False
    field: Literal["auto", "all"] = "auto"
    # For the models that match words to pictures:
    joint: Width = 1024
    regions: Count = 1


class TextRecipe(RecipeTable, frozen=True, kw_only=True):
    as_written: bool | Literal["auto"] = "auto"
    min_count: Count | Literal["auto"] = "auto"
    max_length: Annotated[int, Meta(ge=1, le=MAX_LENGTH)] | Literal["auto"] = "auto"
    length_penalty: Annotated[float, Meta(ge=-10, le=10)] = 0.0


class Recipe(RecipeTable, frozen=True, kw_only=True):
    arch: str = "adaptive"
    seed: Annotated[int, Meta(ge=0)] = 0
    encoder: EncoderRecipe = EncoderRecipe()
    model: ModelRecipe = ModelRecipe()
    text: TextRecipe = TextRecipe()
    stages: Annotated[tuple[AnyStage, ...], Meta(min_length=1)] = (CrossEntropyStage(),)

    def as_table(self) -> dict[str, Any]:
        return {**msgspec.to_builtins(self), "stages": [x.as_table() for x in self.stages]}

    def with_stage_epochs(self, epochs: Sequence[int]) -> "Recipe":
        stages = (replace(s, epochs=n) for s, n in zip(self.stages, epochs, strict=True))
        return replace(self, stages=tuple(stages))

    def with_epochs(self, total: int) -> "Recipe":
        """The same stages in the same proportions, `total` epochs long in all."""
        if total < 1:
            raise UsageError(f"The number of epochs must be at least 1, not {total}.")
        ends = list(accumulate(stage.epochs for stage in self.stages))
        ends = [math.ceil(end * total / ends[-1]) for end in ends]
        return self.with_stage_epochs([end - start for start, end in pairwise([0, *ends])])

    def for_one_view(self) -> "Recipe":
        """Without the settings that only the adaptive and spatial models can use."""
        stages = (replace(x, feature_rate=1.0, cell_dropout=0.0) for x in self.stages)
        return replace(self, stages=tuple(stages))

    def sized_as(self, parent: ModelFile) -> "Recipe":
        """With the architecture, encoder and sizes of the model that a run starts from."""
        header, names = parent.header, ("hidden", "embedding", "attention", "joint", "regions")
        sizes = {name: header.settings[name] for name in names if name in header.settings}
        encoder = EncoderRecipe(
            name=header.encoder.name, size=header.encoder.size, channels=header.settings["channels"]
        )
        model = replace(self.model, members=header.settings.get("members", 1), **sizes)
        return replace(self, arch=header.arch, encoder=encoder, model=model)


def built_in_recipes() -> dict[str, Path]:
    files = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    return files | dict.fromkeys(["shipped", *SHIPPED_ENCODERS], BUILT_IN / "default.toml")


def parse_recipe(table: dict[str, Any], *, is_stored: bool = False) -> Recipe:
    """A key that its stage would ignore is an error, unless a run has stored it."""
    stages = table.get("stages")
    for number, stage in enumerate(stages if isinstance(stages, list) else [], 1):
        name = isinstance(stage, dict) and str(stage.setdefault("objective", "cross-entropy"))
        if name and name in STAGE_KEYS:  # other faults are msgspec's to name
            ignored = sorted(stage.keys() & set().union(*STAGE_KEYS.values()) - STAGE_KEYS[name])
            if ignored and not (is_stored or stage.keys() >= _OF_FLAT_STAGES):
                raise ValueError(f"stage {number}: {name} does not use {', '.join(ignored)}.")
            for key in ignored:
                del stage[key]
    recipe = msgspec.convert(table, Recipe)
    if not any(stage.epochs for stage in recipe.stages):
        raise ValueError("no stage has any epochs.")
    return recipe


def load_recipe(name: AnyPath) -> Recipe:
    """A built-in recipe by name, or a TOML file."""
    built_in = built_in_recipes()
    path = built_in.get(name, Path(name)) if isinstance(name, str) else Path(name)
    if not path.is_file():
        raise UsageError(f"{name} is neither a file nor one of the recipes {', '.join(built_in)}.")
    try:
        if not (table := msgspec.toml.decode(path.read_text("utf-8-sig"))):
            raise ValueError("the recipe is empty.")
        if name in SHIPPED_ENCODERS:  # one recipe, under either encoder
            table["encoder"] = {"name": SHIPPED_ENCODERS[str(name)].name}
        return parse_recipe(table)
    except (msgspec.DecodeError, ValueError) as error:
        raise CaptionerError(f"{path}: {error}") from error
