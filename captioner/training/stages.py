"""The settings of a recipe's stages: one struct for each objective."""

from typing import Annotated, Any, ClassVar, Literal, get_args

import msgspec
from msgspec import Meta

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(ge=0, le=100)]


class RecipeTable(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Stage(RecipeTable, frozen=True, kw_only=True, tag_field="objective"):
    """What the training loop reads."""

    unused: ClassVar[tuple[str, ...]] = ()  # inherited keys that the objective has no use for

    epochs: Annotated[int, Meta(ge=0)] = 8
    batch_size: Count = 128
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: Rate = 2e-3
    encoder_learning_rate: Rate = 0.0
    schedule: Literal["linear", "constant"] = "linear"
    betas: tuple[Share, Share] = (0.9, 0.99)
    weight_decay: Rate = 0.1
    max_gradient_norm: Annotated[float, Meta(gt=0)] = 10.0
    patience: Count = 5
    min_gain: Rate = 0.0
    average: bool = False
    flip: bool = False
    extra_epochs: Annotated[int, Meta(ge=0)] = 2

    @property
    def objective(self) -> str:
        return str(self.__struct_config__.tag)

    def as_table(self) -> dict[str, Any]:
        return {k: v for k, v in msgspec.to_builtins(self).items() if k not in self.unused}


class CaptionStage(Stage, frozen=True, kw_only=True):
    stop_on: Literal["auto", "CIDEr", "loss"] = "auto"
    feature_rate: Fraction = 1.0
    text_share: Fraction = 1.0
    pooled_noise: Rate = 0.0
    cell_dropout: Share = 0.0
    subject_share: Fraction = 0.0
    looking_cost: Rate = 0.0


class CrossEntropyStage(CaptionStage, frozen=True, kw_only=True, tag="cross-entropy"):
    label_smoothing: Share = 0.0


class ExtraStyleStage(CrossEntropyStage, frozen=True, kw_only=True, tag="extra-style"):
    unused = (
        *("stop_on", "feature_rate", "text_share", "subject_share", "looking_cost"),
        *("extra_epochs", "encoder_learning_rate"),
    )
    rare_share: Fraction = 0.05


class SelfCriticalStage(CaptionStage, frozen=True, kw_only=True, tag="self-critical"):
    samples: Annotated[int, Meta(ge=2, le=100)] = 5
    samples_from: Literal["beam", "random"] = "beam"
    sharpness: Fraction = 0.2
    min_references: Count = 2
    reference_weight: Rate = 0.03
    drawn_references: Annotated[int, Meta(ge=0, le=100)] = 0
    keep_dropout: bool = False
    guess_cost: Rate = 0.0


class MatchingStage(Stage, frozen=True, kw_only=True):
    min_captions: Count = 1


class BoxesStage(MatchingStage, frozen=True, kw_only=True, tag="boxes"):
    unused = ("flip", "min_captions")


class RankingStage(MatchingStage, frozen=True, kw_only=True, tag="ranking"):
    margin: Rate = 0.05
    text_to_picture_weight: Rate = 1.5
    structure_weight: Rate = 0.0
    captions_a_step: Count = 2


class HardNegativesStage(RankingStage, frozen=True, kw_only=True, tag="hard-negatives"):
    unused = ("flip", "min_captions", "structure_weight", "captions_a_step")
    negatives: Count = 50


class CcaStage(RankingStage, frozen=True, kw_only=True, tag="cca"):
    unused = tuple({*RankingStage.__struct_fields__} - {"epochs", "min_captions"})  # no steps
    ridge: Rate = 0.1
    correlation_power: Rate = 1.0


class MaxMarginStage(MatchingStage, frozen=True, kw_only=True, tag="max-margin"):
    margin: Rate = 0.05


class SnippetsStage(MatchingStage, frozen=True, kw_only=True, tag="snippets"):
    unused = ("flip", "extra_epochs", "encoder_learning_rate")
    bonus: Rate = 1.0


_Ranking = RankingStage | HardNegativesStage | CcaStage
_Captions = CrossEntropyStage | SelfCriticalStage | ExtraStyleStage
AnyStage = _Captions | BoxesStage | _Ranking | MaxMarginStage | SnippetsStage
STAGE_KEYS = {kind().objective: set(kind().as_table()) for kind in get_args(AnyStage)}
