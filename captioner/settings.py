"""Compares stored settings with today's, so that stored work outlives new fields."""

from collections.abc import Collection, Iterator
from dataclasses import asdict
from typing import Any

import msgspec

from captioner.errors import CaptionerError


def differences(stored: Any, current: Any, *, ignore: Collection[str] = ()) -> list[str]:
    """A line for each setting in which `stored` JSON differs from a dataclass or Struct.

    A key that `stored` lacks is newer than it, and so was at its default.
    """
    try:
        before = msgspec.convert(stored, type(current))
    except msgspec.ValidationError as error:
        raise CaptionerError(f"The stored settings cannot be read: {error}") from error
    # msgspec would leave out a dataclass's fields that it has filled with their defaults.
    if hasattr(current, "__dataclass_fields__"):
        before, current = asdict(before), asdict(current)
    return list(_differences(msgspec.to_builtins(before), msgspec.to_builtins(current), "", ignore))


def _differences(before: Any, now: Any, name: str, ignore: Collection[str]) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            if key not in ignore:
                yield from _differences(before.get(key), now.get(key), f"{name} {key}", ignore)
    elif isinstance(before, list | tuple) and before and isinstance(before[0], dict):
        if len(before) != len(now):
            yield f"{name.strip()}: there were {len(before)}, now {len(now)}"
        else:
            for number, (old, new) in enumerate(zip(before, now, strict=True), 1):
                yield from _differences(old, new, f"{name} {number}", ignore)
    elif before != now:
        yield f"{name.strip()}: was {before!r}, now {now!r}"
