"""captioner score"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from captioner.cli.shared import EXISTING, EXISTING_FILE, OUTPUT, runtime_options
from captioner.data.garbage import no_garbage_collection


@click.command()
@click.argument("results", nargs=-1, required=True, type=EXISTING)
@click.option(
    "-r",
    "--references",
    multiple=True,
    type=EXISTING,
    help="The reference captions. Repeat it for files that each hold some of a picture's.",
)
@click.option(
    "--images",
    type=EXISTING,
    metavar="DIR",
    help="The pictures' folder or archive. Adds Fit, which needs no references, and RefFit.",
)
@click.option(
    "--fit-encoder",
    type=click.Choice(["siglip", "clip"]),
    default="siglip",
    show_default=True,
    help="What judges Fit. Downloaded once: siglip is 813 MB; clip is 562 MB, and faster, but "
    "agrees less with people.",
)
@click.option("--split", metavar="NAME", help="Score one split of the references, such as test.")
@click.option(
    "--subset",
    is_flag=True,
    help="Score only the pictures that have a result and, with --images, a readable file.",
)
@click.option("--in-order", is_flag=True, help="Pair by position, where a file names no pictures.")
@click.option(
    "--caption-key",
    metavar="KEY",
    help="The captions' column or key, in each file that has it. A nested one is a.b.",
)
@click.option("--image-key", metavar="KEY", help="The same for the pictures' names or ids.")
@click.option("--reference-key", metavar="KEY", help="The references' own, if it is another.")
@click.option(
    "--metrics",
    metavar="LIST",
    default="all",
    help="Some of bleu,meteor,rouge,cider. Default: all. There is no SPICE.",
)
@click.option("--instances", type=EXISTING_FILE, help="A COCO instances file. Adds CHAIR.")
@click.option("--save-frequencies", type=OUTPUT, help="Keep CIDEr's weights of these references.")
@click.option("--frequencies", type=EXISTING_FILE, help="Use such weights, as for a few pictures.")
@click.option(
    "--per-image",
    type=OUTPUT,
    help="Write each picture's scores and captions, worst first: .csv, .tsv, .jsonl or .json.",
)
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown", "latex", "json"], case_sensitive=False),
    default="text",
    help="How to print the scores.",
)
@runtime_options
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def score(per_image: Path | None, style: str, as_json: bool, **options: Any) -> None:
    """Score captions against references, as pycocoevalcap does, or against their pictures.

    Each of RESULTS is one system's captions. Those after the first are tested against it.

    \b
    Examples:
      captioner score results.json --references captions_val2017.json
      captioner score old.csv new.csv -r dataset_coco.json --split test --format latex
      captioner score labels.csv --images photos --per-image worst.csv
    """
    if not options["images"]:
        context = click.get_current_context()
        context.with_resource(no_garbage_collection())
        if "numpy" not in sys.modules:  # its threads would spin, with too little to share out
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from captioner.jobs.score import score as score_files
    from captioner.outputs.score_per_picture import check_per_picture, write_per_picture
    from captioner.outputs.score_tables import score_table

    if per_image:
        check_per_picture(per_image)
    report = score_files(references=options.pop("references") or None, **options)
    if as_json or style == "json":
        click.echo(json.dumps(report.as_json(), indent=2))
    else:
        click.echo(score_table(report, style))
    if per_image:
        write_per_picture(report, per_image)
