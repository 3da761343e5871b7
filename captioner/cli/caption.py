"""captioner caption"""

import json
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from captioner.cli.shared import json_option, runtime_options

if TYPE_CHECKING:
    from captioner.jobs.regions import CaptionedRegions
    from captioner.outputs.results import Captioned


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...", type=click.Path(readable=False))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write .json (COCO results), .jsonl, .csv, .tsv or .html (a gallery).",
)
@click.option(
    "--sidecar",
    type=click.Choice(["txt", "caption", "xmp"], case_sensitive=False),
    help="Write a file beside each picture: a.txt, a.caption or a.jpg.xmp.",
)
@click.option(
    "--existing",
    type=click.Choice(["skip", "overwrite", "append", "prepend"]),
    default="skip",
    show_default=True,
    help="What to do where there is a caption already.",
)
@click.option(
    "--min-confidence",
    default=0.0,
    metavar="0..1",
    help="Leave out, and name, the pictures whose caption has a lower confidence.",
)
@click.option(
    "--regions",
    type=int,
    metavar="N",
    help="Caption up to N parts of each picture, with their boxes. -o FILE.png draws them.",
)
@json_option
@click.option("--prefix", default="", help="Put this before each caption, such as a trigger word.")
@click.option("--suffix", default="", help="Put this after each caption.")
@click.option("--plain", is_flag=True, help="Lower case and no full stop, for training labels.")
@click.option("--keywords", default=0, metavar="N", help="Also list up to N things in the picture.")
@click.option("--mention", default="", help='Your name for the subject, such as "sks dog".')
@click.option("--beginning", default="", help="Words that the model has to go on from.")
@click.option(
    "--ban",
    "banned",
    multiple=True,
    metavar="WORDS",
    help="Words or phrases never to say, with commas between. May be repeated.",
)
@click.option("--allow-repeats", is_flag=True, help="Let a caption say the same thing twice.")
@click.option("--beam-size", default=3, show_default=True, help="Sentences searched at once.")
@click.option("--n-best", default=1, show_default=True, help="Captions for each picture.")
@click.option(
    "--length-penalty", type=float, help="Higher favours longer captions. Default: the model's."
)
@click.option("--max-length", type=int, help="The most words in a caption. Default: the model's.")
@click.option("--sample", is_flag=True, help="Draw words at random instead of searching.")
@click.option("--temperature", default=1.0, show_default=True, help="Higher makes --sample bolder.")
@click.option("--seed", default=0, show_default=True, help="Fixes what --sample draws.")
@click.option(
    "--model",
    "models",
    multiple=True,
    type=click.Path(),
    metavar="FILE",
    help="A model file. Default: the shipped one. Repeat it for an ensemble.",
)
@runtime_options
def caption(paths: tuple[str, ...], as_json: bool, banned: tuple[str, ...], **flags: Any) -> None:
    """Caption pictures, and the folders that hold them.

    Prints "path<TAB>caption", unless -o or --sidecar is given. With those, nothing that a person
    wrote is replaced unasked, and the same command goes on where it stopped. A PATH of - reads
    paths from standard input, one a line or as `find -print0` gives them.

    \b
    Examples:
      captioner caption photo.jpg
      captioner caption photos -o captions.json
      captioner caption photos --sidecar txt --plain --prefix "sks,"
      captioner caption photo.jpg --regions 5 -o regions.png
    """
    named = list(_with_standard_input(paths or ([] if sys.stdin.isatty() else ["-"])))
    if not (paths or named):
        raise click.UsageError("Name a picture or a folder.")
    from dataclasses import fields

    from captioner.captioning.options import CaptionOptions
    from captioner.jobs.caption import caption_files

    flags["banned"] = tuple(filter(None, map(str.strip, ",".join(banned).split(","))))
    options = CaptionOptions(**{each.name: flags.pop(each.name) for each in fields(CaptionOptions)})
    if not options.sample and (options.temperature, options.seed) != (1, 0):
        raise click.UsageError("--temperature and --seed need --sample.")
    printer = _Printer(as_json)
    is_quiet = (flags["output"] or flags["sidecar"]) and not as_json
    job = partial(caption_files, on_result=None if is_quiet else printer.show)
    if (regions := flags.pop("regions")) is not None:
        from captioner.jobs.regions import caption_regions

        unused = {"sidecar": None, "existing": "skip", "min_confidence": 0}
        if {name: flags.pop(name) for name in unused} != unused:
            raise click.UsageError("--regions takes no --sidecar, --existing or --min-confidence.")
        job = partial(caption_regions, count=regions, on_result=printer.show)
    # A request to end is as good as Ctrl-C: the output is written from what there is.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        summary = job(named, options=options, **flags)
        printer.begin()
    finally:
        signal.signal(signal.SIGTERM, before)
        printer.end()
    click.echo(summary, err=True)
    if summary.failures:
        raise SystemExit(1)


def _with_standard_input(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        if path == "-":
            text = sys.stdin.buffer.read().removeprefix(b"\xef\xbb\xbf")
            if b"\0\0" in text or text.startswith(b"\xff"):  # a picture itself, or UTF-16
                raise click.UsageError("Standard input must be a list of paths, in UTF-8.")
            names = text.split(b"\0") if b"\0" in text else text.splitlines()
            yield from map(os.fsdecode, filter(bytes.strip, names))
        else:
            yield path


class _Printer:
    """Prints results as they come: as lines, or as the items of one JSON list."""

    def __init__(self, as_json: bool) -> None:
        self._as_json, self._has_begun = as_json, False

    def begin(self) -> None:
        if self._as_json and not self._has_begun:
            self._write("[")
        self._has_begun = True

    def show(self, result: "Captioned | CaptionedRegions") -> None:
        comma = "," * self._has_begun
        self.begin()
        if self._as_json:
            record = {"file_name": str(result.path)} | result.record()
            self._write(f"{comma}\n{json.dumps(record)}")
        else:
            self._write(result.lines())

    def end(self) -> None:
        if self._as_json and self._has_begun:
            self._write("\n]\n")

    @staticmethod
    def _write(text: str) -> None:
        bars = sys.modules.get("tqdm")  # imported only if there may be a bar to step around
        if bars and sys.stdout.isatty():
            with bars.tqdm.external_write_mode():
                click.echo(os.fsencode(text), nl=False)
        else:
            click.echo(os.fsencode(text), nl=False)
