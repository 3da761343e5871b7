"""Counts and lists of pictures, as messages give them."""

from collections.abc import Sequence

_SHOWN = 10


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], noun: str) -> str:
    """Such as "12 pictures (139, 285, ... and 2 more)"."""
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return f"{counted(len(names), noun)} ({', '.join(names[:_SHOWN])}{more})"
