"""Reads the results and the references that `score` is given: files, or dicts and lists."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from captioner.data.annotations import (
    Entry,
    ReadOptions,
    read_entries,
    read_value,
    say_what_was_read,
)
from captioner.data.annotations.fields import find_fields, picture_of
from captioner.data.annotations.reading import Role
from captioner.errors import CaptionerError, UsageError
from captioner.files import AnyPath

Captions: TypeAlias = AnyPath | Mapping[Any, Any] | Iterable[Any]

_FILE_NAME = re.compile(r".*\.(jsonl?|ndjson|[ct]sv|txt|token|parquet|zip|tar)", re.I | re.S)


@dataclass(frozen=True)
class Keys:
    """`caption` and `image` apply to each file that has them, and `reference` to references."""

    caption: str | None = None
    image: str | None = None
    reference: str | None = None


def read_sources(
    results: Captions, references: Captions | None, keys: Keys
) -> tuple[dict[str, list[Entry]], dict[str, list[Entry]]]:
    """Each system's entries, and each set of references', by name."""
    given = _named(results, "results")
    systems = {name: _read(name, source, "results", keys) for name, source in given.items()}
    found = {key for system in systems.values() for key in system.reading.keys_found}
    truths = {}
    for name, source in ({} if references is None else _named(references, "references")).items():
        own = replace(keys, caption=keys.reference or keys.caption)
        truth = _read(name, source, "references", own)
        if keys.reference and keys.reference not in truth.reading.keys_found:
            raise UsageError(f"{name} has no {keys.reference!r}.")
        is_shared = not keys.reference and keys.caption in found & truth.reading.keys_found
        if is_shared and any(truth.entries == system.entries for system in systems.values()):
            truth = _other_captions(truth, keys)
        found |= truth.reading.keys_found
        truths[name] = truth
    for key in filter(None, (keys.caption, keys.image)):
        if key not in found:
            lack = "Neither the results nor the references" if truths else "None of the results"
            raise UsageError(f"{lack} have {key!r}.")
    for read in (*systems.values(), *truths.values()):
        label = read.source if isinstance(read.source, Path) else read.name
        say_what_was_read(label, read.entries, read.reading)
    return (
        {name: read.entries for name, read in systems.items()},
        {name: read.entries for name, read in truths.items()},
    )


@dataclass(frozen=True)
class _Read:
    name: str
    source: Any
    entries: list[Entry]
    reading: ReadOptions


def _read(name: str, source: Any, role: Role, keys: Keys) -> _Read:
    reading = ReadOptions(role, keys.caption, keys.image, keys_may_be_absent=True)
    if isinstance(source, Path):
        entries = read_entries(source, reading)
    elif isinstance(source, list) and all(isinstance(item, Entry) for item in source):
        entries = source
    else:
        entries = read_value(source, name, reading)
    return _Read(name, source, entries, reading)


def _other_captions(truth: _Read, keys: Keys) -> _Read:
    """The key picked a system's own captions out of a table that holds the truth as well."""
    with suppress(CaptionerError):
        other = _read(truth.name, truth.source, "references", replace(keys, caption=None))
        if other.entries != truth.entries:
            return other
    raise UsageError(
        f"{keys.caption!r} would be scored against itself. "
        f"Name the references' field in {truth.name} with --reference-key."
    )


def _named(given: Captions, role: Role) -> dict[str, Any]:
    """A Path, or the captions themselves, under each name."""
    if isinstance(given, Mapping):
        if role == "results" and given and all(map(_is_system, given, given.values())):
            return {name: Path(x) if _is_path(x) else x for name, x in given.items()}
        return {role: given}
    if hasattr(given, "to_dict") and hasattr(given, "columns"):  # a pandas table
        return {role: given.to_dict("records")}
    items: list[Any] = [Path(given)] if isinstance(given, str | os.PathLike) else list(given)
    if not items:
        raise UsageError(f"Name at least one file of {role}.")
    is_text = all(isinstance(item, str | os.PathLike) for item in items)
    if not (is_text and (any(map(_is_path, items[:1] + items[-1:])) or all(map(_exists, items)))):
        return {role: items}
    paths = list(map(Path, items))
    names = _system_names(paths) if role == "results" else map(str, paths)
    return dict(zip(names, paths, strict=True))


def _is_path(item: object) -> bool:
    if isinstance(item, str):
        return bool(_FILE_NAME.fullmatch(item)) and (" " not in item or _exists(item))
    return isinstance(item, os.PathLike)


def _exists(item: AnyPath) -> bool:
    return os.path.exists(item)  # noqa: PTH110 (a Path raises for a caption that is too long)


def _is_system(name: object, value: object) -> bool:
    """Whether an item of a dict is a system with its captions, not a picture with its one."""
    if not isinstance(name, str) or picture_of(name) != (name, None):
        return False
    if isinstance(value, Mapping):
        return not find_fields(tuple(map(str, value)), None, "results").captions
    return _is_path(value) or (isinstance(value, list | tuple) and len(value) > 1)


def _system_names(paths: list[Path]) -> list[str]:
    """The shortest names that tell the files apart."""
    for names in ([path.stem or str(path) for path in paths], [path.as_posix() for path in paths]):
        if len(set(names)) == len(names):
            return names
    return [f"{path.as_posix()} ({number})" for number, path in enumerate(paths, 1)]
