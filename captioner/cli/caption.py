"""captioner caption"""

from functools import partial
from typing import Any

import click

from captioner.cli import shared


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...", type=click.Path(readable=False))
@shared.output_option(
    "Write .json (COCO results), .jsonl, .csv, .tsv or .html (a gallery).", kind=shared.ANY_PATH
)
@shared.sidecar_option("Write a file beside each picture: a.txt, a.caption, a.jpg.xmp or a.xmp.")
@click.option(
    "--existing",
    type=click.Choice(["skip", "keep", "renew", "append", "prepend", "overwrite"]),
    default="skip",
    show_default=True,
    help="What to do where there is a caption already. keep: go on with a table from elsewhere, "
    "or with other settings. renew: redo the machine's captions, and keep a person's.",
)
@click.option(
    "--min-confidence",
    default=0.0,
    metavar="0..1",
    help="Leave out, and name, the pictures whose caption has a lower confidence.",
)
@click.option(
    "--list-unsure", is_flag=True, help="List those pictures all the same, with an empty text."
)
@shared.exclude_option
@click.option(
    "--regions",
    type=int,
    metavar="N",
    help="Caption up to N parts of each picture, with their boxes. -o FILE.png draws them.",
)
@shared.json_option
@click.option("--prefix", default="", help="Put this before each caption, such as a trigger word.")
@click.option("--suffix", default="", help="Put this after each caption.")
@click.option("--plain", is_flag=True, help="Lower case and no full stop, for training labels.")
@click.option("--keywords", default=0, metavar="N", help="Also list up to N things in the picture.")
@click.option("--keywords-only", is_flag=True, help="Text sidecars get keywords and no sentence.")
@click.option("--mention", default="", help='Your name for the subject, such as "sks dog".')
@click.option("--beginning", default="", help="Words that the model has to go on from.")
@click.option(
    "--ban",
    "banned",
    multiple=True,
    metavar="WORDS",
    help="Words or phrases never to say, with commas between. May be repeated.",
)
@shared.decoding_options
@click.option("--n-best", default=1, show_default=True, help="Captions for each picture.")
@click.option("--max-length", type=int, help="The most words in a caption. Default: the model's.")
@click.option("--sample", is_flag=True, help="Draw words at random instead of searching.")
@click.option("--temperature", default=1.0, show_default=True, help="Higher makes --sample bolder.")
@click.option("--seed", default=0, show_default=True, help="Fixes what --sample draws.")
@shared.models_option(
    "large knows more, at a third of the speed (813 MB, once).", "default|large|FILE"
)
@shared.runtime_options
def caption(paths: tuple[str, ...], **flags: Any) -> None:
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
    from captioner.jobs.caption_command import run_caption_command

    summary = run_caption_command(paths, partial(click.echo, nl=False), **flags)
    click.echo(summary, err=True)
    if summary.failures:
        raise SystemExit(1)
