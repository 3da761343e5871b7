from dataclasses import dataclass

import pytest

from captioner.errors import CaptionerError
from captioner.settings import differences


@dataclass(frozen=True)
class Part:
    rate: float = 1.0
    epochs: int = 1


@dataclass(frozen=True)
class Whole:
    words: tuple[str, ...] = ()
    parts: tuple[Part, ...] = (Part(),)


def test_a_missing_key_was_at_its_default():
    assert differences({"parts": [{}]}, Whole()) == []
    assert differences({"parts": [{}]}, Whole(parts=(Part(rate=2.0),))) == [
        "parts 1 rate: was 1.0, now 2.0"
    ]


def test_stored_lists_equal_tuples_and_ignored_keys_may_differ():
    stored = {"words": ["a"], "parts": [{"epochs": 5}]}
    assert differences(stored, Whole(("a",)), ignore=["epochs"]) == []
    assert differences(stored, Whole(("a",), ())) == ["parts: there were 1, now 0"]


def test_damaged_settings_are_an_error():
    with pytest.raises(CaptionerError, match="words"):
        differences({"words": 3}, Whole())
