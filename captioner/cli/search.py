"""captioner search"""

import json
import logging
from pathlib import Path
from typing import Any

import click

from captioner.cli import shared

log = logging.getLogger(__name__)


@click.command()
@click.argument("folder", type=shared.EXISTING)
@click.argument("query")
@click.option("-n", "--top", default=10, show_default=True, help="How many results.")
@shared.output_option("Write a contact sheet to this .html file.")
@shared.model_option(
    "large is SigLIP, which ranks better and indexes slower. clip is CLIP as published.",
    "default|large|clip|FILE",
)
@shared.exclude_option
@shared.runtime_options
@shared.json_option
def search(folder: Path, as_json: bool, **options: Any) -> None:
    """Find the pictures that fit a sentence, best first.

    Prints each picture's path and score. QUERY may be a picture file: then the results are the
    pictures most like it or, if FOLDER is a text file with a sentence on each line, the sentences
    that fit it. The first search of a folder indexes it; later ones encode only what has changed.
    The first use downloads CLIP's two towers (564 MB), or for large SigLIP (815 MB).

    \b
    Examples:
      captioner search photos "a dog catching a ball" -o found.html
      captioner search photos holiday/beach.jpg
      captioner search sentences.txt holiday/beach.jpg
    """
    from captioner.jobs.search import search_files

    results, problems = search_files(folder, **options)
    for problem in problems:
        log.error("%s", problem)
    if as_json:
        click.echo(json.dumps([result.as_json() for result in results]))
    else:
        click.echo(b"".join(result.as_line() for result in results), nl=False)
    if problems:
        raise SystemExit(1)
