"""A recipe: every setting of a training run, read from TOML."""

import math
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from captioner.captioning.options import MAX_LENGTH
from captioner.data.encoders import CLIP
from captioner.errors import CaptionerError, UsageError

BUILT_IN = Path(__file__).parent / "recipes"

Count = Annotated[int, Meta(ge=1)]
Width = Annotated[int, Meta(ge=2, le=8192)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Rate = Annotated[float, Meta(ge=0, le=100)]


ObjectiveName = Literal[
    "cross-entropy",
    "self-critical",
    "boxes",
    "ranking",
    "hard-negatives",
    "cca",
    "max-margin",
    "snippets",
]


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class EncoderRecipe(_Table, frozen=True, kw_only=True):
    name: str = CLIP.name
    size: Annotated[int, Meta(ge=32, le=1024)] = CLIP.size
    channels: Width = 512


class ModelRecipe(_Table, frozen=True, kw_only=True):
    hidden: Width = 512
    embedding: Width = 256
    attention: Width = 128
    dropout: Share = 0.3
    word_vectors: Literal["clip", "random"] = "clip"
    members: Annotated[int, Meta(ge=1, le=16)] = 1
    # For the models that match words to pictures:
    joint: Width = 1024
    regions: Count = 1


class TextRecipe(_Table, frozen=True, kw_only=True):
    min_count: Count | Literal["auto"] = "auto"
    max_length: Annotated[int, Meta(ge=1, le=MAX_LENGTH)] | Literal["auto"] = "auto"
    length_penalty: Annotated[float, Meta(ge=-10, le=10)] = 0.0


class Stage(_Table, frozen=True, kw_only=True):
    objective: ObjectiveName = "cross-entropy"
    epochs: Annotated[int, Meta(ge=0)] = 8
    batch_size: Count = 128
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: Rate = 2e-3
    feature_rate: Annotated[float, Meta(ge=0, le=1)] = 1.0
    encoder_learning_rate: Rate = 0.0
    schedule: Literal["linear", "constant"] = "linear"
    betas: tuple[Share, Share] = (0.9, 0.99)
    weight_decay: Rate = 0.1
    max_gradient_norm: Annotated[float, Meta(gt=0)] = 10.0
    patience: Count = 5
    stop_on: Literal["auto", "CIDEr", "loss"] = "auto"
    average: bool = False
    flip: bool = False
    text_share: Annotated[float, Meta(ge=0, le=1)] = 1.0
    extra_epochs: Annotated[int, Meta(ge=0)] = 2
    label_smoothing: Share = 0.0
    pooled_noise: Rate = 0.0
    cell_dropout: Share = 0.0
    samples: Annotated[int, Meta(ge=2, le=100)] = 5
    samples_from: Literal["beam", "random"] = "beam"
    sharpness: Annotated[float, Meta(ge=0, le=1)] = 0.2
    min_references: Count = 2
    reference_weight: Rate = 0.03
    drawn_references: Annotated[int, Meta(ge=0, le=100)] = 0
    keep_dropout: bool = False
    # For the models that match words to pictures:
    min_captions: Count = 1
    captions_a_step: Count = 2
    text_to_picture_weight: Rate = 1.5
    margin: Rate = 0.05
    structure_weight: Rate = 0.0
    negatives: Count = 50
    ridge: Rate = 0.1
    correlation_power: Rate = 1.0
    bonus: Rate = 1.0


class Recipe(_Table, frozen=True, kw_only=True):
    arch: str = "adaptive"
    seed: Annotated[int, Meta(ge=0)] = 0
    encoder: EncoderRecipe = EncoderRecipe()
    model: ModelRecipe = ModelRecipe()
    text: TextRecipe = TextRecipe()
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1)] = (Stage(),)

    def with_epochs(self, total: int) -> "Recipe":
        """The same stages in the same proportions, `total` epochs long in all."""
        if total < 1:
            raise UsageError(f"The number of epochs must be at least 1, not {total}.")
        ends = list(accumulate(stage.epochs for stage in self.stages))
        ends = [math.ceil(end * total / ends[-1]) for end in ends]
        lengths = [end - start for start, end in pairwise([0, *ends])]
        stages = (replace(s, epochs=n) for s, n in zip(self.stages, lengths, strict=True))
        return replace(self, stages=tuple(stages))


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}


def earlier_recipes(name: object) -> list[Path]:
    """What a built-in name has stood for in other releases."""
    return [x for x in (BUILT_IN / "earlier").iterdir() if x.name.partition(".")[0] == name]


def load_recipe(name: str | Path) -> Recipe:
    """A built-in recipe by name, or a TOML file."""
    built_in = built_in_recipes()
    path = built_in.get(name, Path(name)) if isinstance(name, str) else name
    if not path.is_file():
        raise UsageError(f"{name} is neither a file nor one of the recipes {', '.join(built_in)}.")
    try:
        recipe = msgspec.toml.decode(path.read_text("utf-8-sig"), type=Recipe)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise CaptionerError(f"{path}: {error}") from error
    if not any(stage.epochs for stage in recipe.stages):
        raise CaptionerError(f"{path}: no stage has any epochs.")
    return recipe
