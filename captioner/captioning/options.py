"""How captions are chosen and written."""

import math
from dataclasses import dataclass

from captioner.errors import UsageError

MAX_BEAM_SIZE = 200
MAX_LENGTH = 300
MAX_KEYWORDS = 100


@dataclass(frozen=True)
class CaptionOptions:
    """`None` takes the value that the model was trained for."""

    beam_size: int = 3
    n_best: int = 1
    length_penalty: float | None = None
    max_length: int | None = None  # in words
    sample: bool = False
    temperature: float = 1.0
    seed: int = 0
    banned: tuple[str, ...] = ()  # words or phrases
    beginning: str = ""  # the model goes on from these words
    allow_repeats: bool = False
    plain: bool = False  # lower case and no full stop, as training labels are written
    prefix: str = ""  # added as it is, unseen by the model
    suffix: str = ""
    keywords: int = 0  # the most to list
    mention: str = ""  # the user's name for the subject

    def __post_init__(self) -> None:
        limits = {
            "beam size": (self.beam_size, 1, MAX_BEAM_SIZE),
            "number of best captions": (self.n_best, 1, MAX_BEAM_SIZE),
            "length penalty": (self.length_penalty, -10, 10),
            "maximum length": (self.max_length, 1, MAX_LENGTH),
            "temperature": (self.temperature, 0.01, 100),
            "number of keywords": (self.keywords, 0, MAX_KEYWORDS),
            "length of the name to mention": (len(self.mention), 0, 200),
            "seed": (self.seed, 0, math.inf),
            "number of words in the beginning": (len(self.beginning.split()), 0, MAX_LENGTH),
        }
        for name, (value, low, high) in limits.items():
            if value is not None and not low <= value <= high:
                raise UsageError(f"The {name} must be from {low} to {high}, not {value}.")
        if isinstance(self.banned, str):
            raise UsageError("`banned` takes a tuple of words or phrases, not one string.")

    def styled(self, text: str, capital: bool = True, stop: bool = True) -> str:
        """The decoded words as the user asked to see them."""
        if self.plain:
            return self.affixed(text.lower())
        text = text[:1].upper() + text[1:] if capital else text
        return self.affixed(text.removesuffix(".") + "." if stop else text)

    def affixed(self, text: str) -> str:
        before = self.prefix + " " * bool(self.prefix[-1:].strip())
        after = " " * self.suffix[:1].isalnum() + self.suffix
        return before + text + after
