"""The model file: one safetensors file with the weights and all that is needed to use them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import safetensors.numpy
from msgspec.structs import replace
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from captioner.data.concepts import Concept
from captioner.data.encoders import EncoderSpec
from captioner.data.vocabulary import Vocabulary
from captioner.errors import CaptionerError
from captioner.files import WEIGHTS, AnyPath, write_atomically

FORMAT_VERSION = 2
SHIPPED = {
    name: WEIGHTS / f"{name}.safetensors"
    for name in ("default", "large", "search", "locate", "align")
}
# The captioners that shipped before files named their series. Stored work knows all by the first.
_UNNAMED_DEFAULTS = ("7f599ae3bfad79c0ca33", "018f07dc2695296e0966", "17fe319b67690c016959")
_KEY, _BORROWED = "captioner", "borrowed"
_FIELD = ("pictures", "others", "bar")
_SHARED_WITH_PARENT = ("projection.", "concepts.", "encoder.")


class Projection(NamedTuple):
    """The fixed map from an encoder's raw output to the features that models read."""

    grid_mean: NDArray[np.float32]  # [raw channels]
    grid_basis: NDArray[np.float32]  # [raw channels, channels]
    pooled_mean: NDArray[np.float32]  # [pooled channels], of unit vectors
    gain: NDArray[np.float32]  # [1], which gives the centred pooled vector unit variance


class Habits(msgspec.Struct, frozen=True, kw_only=True):
    """What the training captions do and never do, to which decoding holds a caption."""

    max_length: int
    one_article: bool = False
    dangling: tuple[str, ...] = ()  # words that cannot end a caption
    repeatable: tuple[str, ...] = ()  # words, and pairs with a space between, that may come twice
    as_written: bool = False  # punctuation is among the words
    # By a caption's first word, or "" for any other: whether it has a capital, and a full stop.
    openings: dict[str, tuple[bool, bool]] = {}


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    arch: str
    settings: dict[str, Any]  # the architecture's sizes and switches
    encoder: EncoderSpec
    words: tuple[str, ...]
    habits: Habits
    length_penalty: float = 0.0
    concepts: tuple[Concept, ...] = ()
    series: str = ""  # the name under which it shipped, which its successors keep
    # The pictures on which its decoder's own words stand, whatever the concepts say: none, those
    # near `field.pictures`, every photo besides, or all.
    reach: Literal["none", "near", "photos", "all"] = "none"
    field_kinds: tuple[str, ...] = ()
    parent: str = ""  # the header of the model that describes the others


class _Loan(msgspec.Struct):
    """Tensors that a shipped file leaves out, since another shipped file holds the same."""

    lender: str
    names: list[str]
    digest: str

    def tensors(self) -> dict[str, NDArray[Any]]:
        with safe_open(SHIPPED[self.lender], "numpy") as file:
            tensors = {name: file.get_tensor(name) for name in self.names}
        if tensor_digest(tensors) != self.digest:
            raise CaptionerError(f"The model needs another version of {SHIPPED[self.lender]}.")
        return tensors


class _Version(msgspec.Struct):
    format: int


@dataclass(frozen=True, eq=False)
class ModelFile:
    """Its parts: network, projection, concepts, extra_style, familiar, field, encoder, parent."""

    header: Header
    tensors: Mapping[str, NDArray[Any]]
    stored_header: str | None = None  # as the file has it, without fields that are newer

    @staticmethod
    def load(path: "ModelSource" = "default") -> "ModelFile":
        """Open a model file, the one in a run folder, or a shipped one by its name."""
        if isinstance(path, ModelFile):
            return path
        if path == "default" or (path in SHIPPED and not holds_model(path)):
            path = SHIPPED[str(path)]
        path = Path(path)
        path = path / "model.safetensors" if path.is_dir() else path
        if not path.is_file():
            raise CaptionerError(f"{path}: no such model file.")
        try:
            with safe_open(path, "numpy") as file:
                text = (file.metadata() or {}).get(_KEY)
                if text is None:
                    raise CaptionerError(f"{path} was not written by captioner.")
                version = msgspec.json.decode(text, type=_Version).format
                if version > FORMAT_VERSION:
                    raise CaptionerError(
                        f"{path} has format {version}, and this captioner reads up to "
                        f"{FORMAT_VERSION}. Upgrade captioner."
                    )
                tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
                if loan := file.metadata().get(_BORROWED):
                    tensors |= msgspec.json.decode(loan, type=_Loan).tensors()
            model = ModelFile(msgspec.json.decode(text, type=Header), tensors, text)
            model._check_sizes()
        except (SafetensorError, msgspec.DecodeError, KeyError, TypeError, ValueError) as error:
            raise CaptionerError(f"{path} is cut off, or is not a model file: {error}") from error
        return model

    def _check_sizes(self) -> None:
        _, channels = self.projection.grid_basis.shape
        pooled, words = len(self.projection.pooled_mean), len(self.vocabulary)
        for name, size in (("channels", channels), ("pooled", pooled), ("words", words)):
            if self.header.settings.get(name, size) != size:
                raise ValueError(f"its parts do not fit together in the size {name!r}")
        if self.has_field and not {f"field.{x}" for x in _FIELD} <= self.tensors.keys():
            raise ValueError("it lacks the pictures of its field")
        if self.parent:
            self.parent._check_sizes()

    def save(self, path: Path, *, exact: bool = False, borrow_from: str | None = None) -> None:
        """Unless `exact`, the large tensors but for a tuned encoder's take half precision.

        `borrow_from` names a shipped model, with which this one will ship and share its tensors.
        """
        halved = (
            ()
            if exact
            else (
                "network.",
                "familiar.",
                "field.",
                "concepts.weight",
                "concepts.cues",
                "projection.grid_basis",
            )
        )
        tensors = {
            name: np.array(value, np.float16 if name.startswith(halved) else None, order="C")
            for name, value in self.tensors.items()
        }
        metadata = {_KEY: self._header_text}
        if borrow_from:
            theirs = ModelFile.load(SHIPPED[borrow_from]).tensors
            same = [x for x in tensors if x in theirs and np.array_equal(tensors[x], theirs[x])]
            loan = _Loan(borrow_from, same, tensor_digest({x: theirs[x] for x in same}))
            tensors = {name: value for name, value in tensors.items() if name not in same}
            metadata[_BORROWED] = msgspec.json.encode(loan).decode()
        write_atomically(path, safetensors.numpy.save(tensors, metadata))

    def part(self, prefix: str) -> dict[str, NDArray[np.float32]]:
        """The tensors under `prefix`, in single precision."""
        return {
            name.removeprefix(f"{prefix}."): value.astype(np.float32)
            for name, value in self.tensors.items()
            if name.startswith(f"{prefix}.")
        }

    def with_part(self, prefix: str, tensors: Mapping[str, NDArray[Any]]) -> "ModelFile":
        named = {f"{prefix}.{name}": value for name, value in tensors.items()}
        return ModelFile(self.header, {**self.tensors, **named})

    def with_parent(self, parent: "ModelFile") -> "ModelFile":
        """Holding `parent`, which must have the same projection, concepts and encoder."""
        own = {k: v for k, v in parent.tensors.items() if not k.startswith(_SHARED_WITH_PARENT)}
        header = replace(self.header, parent=parent._header_text)
        return ModelFile(header, self.tensors).with_part("parent", own)

    @cached_property
    def parent(self) -> "ModelFile | None":
        if not (text := self.header.parent):
            return None
        tensors = {
            name.removeprefix("parent."): value
            for name, value in self.tensors.items()
            if name.startswith(("parent.", *_SHARED_WITH_PARENT))
        }
        return ModelFile(msgspec.json.decode(text, type=Header), tensors, text)

    @property
    def has_field(self) -> bool:
        """Whether it treats some pictures as `within` does, and the rest as `outside`."""
        return self.header.reach in ("near", "photos")

    @cached_property
    def within(self) -> "ModelFile":
        header = replace(self.header, reach="all", parent="")
        return ModelFile(header, self.tensors) if self.has_field else self

    @cached_property
    def outside(self) -> "ModelFile":
        return self.parent or ModelFile(replace(self.header, reach="none"), self.tensors)

    @cached_property
    def projection(self) -> Projection:
        return Projection(**self.part("projection"))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        words, habits = self.header.words, self.header.habits
        return Vocabulary(words, one_article=habits.one_article, as_written=habits.as_written)

    @cached_property
    def digest(self) -> str:
        """Tells models apart by content, wherever their files lie."""
        return tensor_digest(self.tensors, self._header_text.encode())

    @property
    def _header_text(self) -> str:
        return self.stored_header or msgspec.json.encode(self.header).decode()

    @property
    def identity(self) -> str:
        """The digest, but one for a whole series, so that work goes on after an upgrade."""
        if self.header.series == "default" or self.digest in _UNNAMED_DEFAULTS:
            return _UNNAMED_DEFAULTS[0]
        return self.header.series or self.digest


ModelSource = AnyPath | ModelFile


def holds_model(path: AnyPath) -> bool:
    """A folder of pictures named "large" must not hide the model of that name."""
    return Path(path).is_file() or Path(path, "model.safetensors").is_file()


def tensor_digest(tensors: Mapping[str, NDArray[Any]], preamble: bytes = b"") -> str:
    digest = sha256(preamble)
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(tensors[name]).data)
    return digest.hexdigest()[:20]
