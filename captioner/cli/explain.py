"""captioner explain"""

import json
from pathlib import Path
from typing import Any

import click

from captioner.cli import shared


@click.command()
@shared.image_argument
@shared.output_option("Draw the figure in this .png, .svg or .pdf file.")
@click.option("--text", metavar="SENTENCE", help="Explain this, not the model's own caption.")
@shared.model_option("A shipped model, or a file.", "default|large|FILE")
@shared.beam_option
@shared.runtime_options
@shared.json_option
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
