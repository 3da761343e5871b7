"""From the flags of `captioner caption` to the job that they ask for, with its results printed."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from captioner.captioning.options import CaptionOptions
from captioner.errors import UsageError
from captioner.jobs.caption import CaptionSummary, caption_files, ending_as_by_ctrl_c
from captioner.outputs.results import ResultPrinter

_NOT_FOR_REGIONS = {
    "sidecar": None,
    "existing": "skip",
    "min_confidence": 0,
    "list_unsure": False,
    "keywords_only": False,
}


def run_caption_command(
    paths: Sequence[str],
    echo: Callable[[bytes], object],
    *,
    as_json: bool,
    regions: int | None,
    **flags: Any,
) -> CaptionSummary:
    named = list(_with_standard_input(paths or ([] if sys.stdin.isatty() else ["-"])))
    if not (paths or named):
        raise UsageError("Name a picture or a folder.")
    flags["banned"] = tuple(filter(None, map(str.strip, ",".join(flags["banned"]).split(","))))
    options = CaptionOptions(**{each.name: flags.pop(each.name) for each in fields(CaptionOptions)})
    if not options.sample and (options.temperature, options.seed) != (1, 0):
        raise UsageError("--temperature and --seed need --sample.")
    printer = ResultPrinter(echo, as_json=as_json)
    is_quiet = (flags["output"] or flags["sidecar"]) and not as_json
    job = partial(caption_files, on_result=None if is_quiet else printer.show)
    if regions is not None:
        from captioner.jobs.regions import caption_regions

        for name, default in _NOT_FOR_REGIONS.items():
            if flags.pop(name) != default:
                raise UsageError(f"--regions takes no --{name.replace('_', '-')}.")
        job = partial(caption_regions, count=regions, on_result=printer.show)
    try:
        with ending_as_by_ctrl_c():
            summary = job(named, options=options, **flags)
        printer.begin()
    finally:
        printer.end()
    return summary


def _with_standard_input(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        if path == "-":
            text = sys.stdin.buffer.read().removeprefix(b"\xef\xbb\xbf")
            if b"\0\0" in text or text.startswith(b"\xff"):  # a picture itself, or UTF-16
                raise UsageError("Standard input must be a list of paths, in UTF-8.")
            names = text.split(b"\0") if b"\0" in text else text.splitlines()
            yield from map(os.fsdecode, filter(bytes.strip, names))
        else:
            yield path
