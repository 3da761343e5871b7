"""captioner explain"""

import json
from pathlib import Path
from typing import Any

import click

from captioner.cli.shared import complete_model, json_option, runtime_options


@click.command()
@click.argument("image", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the figure in this .png, .svg or .pdf file.",
)
@click.option("--text", metavar="SENTENCE", help="Explain this, not the model's own caption.")
@click.option(
    "--model",
    default="default",
    type=click.Path(),
    metavar="default|large|FILE",
    shell_complete=complete_model,
    help="A shipped model, or a file.",
)
@click.option("--beam-size", default=3, show_default=True, help="Sentences searched at once.")
@runtime_options
@json_option
def explain(image: Path, as_json: bool, **options: Any) -> None:
    """Show where a model looks for each word, and how much.

    Prints each word's probability and its grounding: the share of attention that goes to the
    picture, and not to the model's memory of the sentence. --json adds the attention maps.

    \b
    Examples:
      captioner explain cat.jpg -o cat-attention.png
      captioner explain cat.jpg --text "a cat with green eyes" --json
    """
    from captioner.jobs.explain import explain_file
    from captioner.outputs.row_tables import word_table

    result = explain_file(image, **options)
    click.echo(json.dumps(result.as_json()) if as_json else word_table(result))
