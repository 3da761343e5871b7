"""captioner search"""

import json
import logging
from pathlib import Path
from typing import Any

import click

from captioner.cli.shared import json_option, runtime_options

log = logging.getLogger(__name__)


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("query")
@click.option("-n", "--top", default=10, show_default=True, help="How many results.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a contact sheet to this .html file.",
)
@click.option(
    "--model",
    default="default",
    type=click.Path(),
    metavar="FILE|clip",
    help="Default: the shipped model. clip is CLIP as it was published.",
)
@runtime_options
@json_option
def search(
    folder: Path, query: str, top: int, output: Path | None, as_json: bool, **options: Any
) -> None:
    """Find the pictures that fit a sentence, best first.

    Prints each picture's path and score. QUERY may be a picture file: then the results are the
    pictures most like it or, if FOLDER is a text file with a sentence on each line, the sentences
    that fit it. The first search of a folder indexes it; later ones encode only what has changed.

    \b
    Examples:
      captioner search photos "a dog catching a ball" -o found.html
      captioner search photos holiday/beach.jpg
      captioner search sentences.txt holiday/beach.jpg
    """
    from captioner.matching.search import Searcher, as_query, read_sentences
    from captioner.outputs import search_results

    wanted, problems = as_query(query), []
    if output:
        search_results.check_sheet(output)
    if folder.is_dir():
        found = Searcher(**options).search(folder, wanted, top)
        results, problems = search_results.of_pictures(found.matches), found.problems
    elif isinstance(wanted, Path):
        matches = Searcher(**options).sentences(wanted, read_sentences(folder), top)
        results = search_results.of_sentences(matches, wanted)
    else:
        raise click.UsageError(
            f"{folder} is not a folder. To search sentences, QUERY is a picture."
        )
    for problem in problems:
        log.error("%s", problem)
    if output:
        search_results.write_sheet(output, results, query)
    if as_json:
        click.echo(json.dumps([result.as_json() for result in results]))
    else:
        click.echo(b"".join(result.as_line() for result in results), nl=False)
    if problems:
        raise SystemExit(1)
