"""captioner score"""

import json
from pathlib import Path

import click

_INPUT = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("results", nargs=-1, required=True, type=_INPUT)
@click.option(
    "-r",
    "--references",
    required=True,
    multiple=True,
    type=_INPUT,
    help="The reference captions. Repeat it for files that each hold some of a picture's.",
)
@click.option("--split", metavar="NAME", help="Score one split of the references, such as test.")
@click.option("--subset", is_flag=True, help="Score only the pictures that have a result.")
@click.option(
    "--metrics", metavar="LIST", default="all", help="Some of bleu,rouge,cider. Default: all."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def score(
    results: tuple[Path, ...],
    references: tuple[Path, ...],
    split: str | None,
    subset: bool,
    metrics: str,
    as_json: bool,
) -> None:
    """Score captions against references, with pycocoevalcap's numbers.

    \b
    Example:
      captioner score results.json --references captions_val2017.json
    """
    from captioner.outputs.score_tables import score_table
    from captioner.scoring import score_files

    report = score_files.score(results, references, split=split, subset=subset, metrics=metrics)
    click.echo(json.dumps(report.as_json(), indent=2) if as_json else score_table(report))
