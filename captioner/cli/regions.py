"""captioner locate and captioner align, which both find regions in one picture."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from captioner.cli import shared

if TYPE_CHECKING:
    from captioner.matching.boxes import Region

_drawing_option = shared.output_option("Draw the boxes in this .png or .jpg file.")


@click.command()
@shared.image_argument
@click.argument("phrase")
@click.option("-n", "--top", default=1, show_default=True, help="How many boxes, best first.")
@_drawing_option
@shared.model_option()
@shared.runtime_options
@shared.json_option
def locate(
    image: Path, phrase: str, top: int, output: Path | None, as_json: bool, **options: Any
) -> None:
    """Find the box that fits a phrase.

    Prints left, top, right and bottom in pixels, the score, and the phrase. There is always a best
    box, even if the thing is not in the picture. The first use downloads CLIP (564 MB).

    \b
    Example:
      captioner locate beach.jpg "a child in a red hat" -o found.png
    """
    from captioner.matching.regions import Locator

    _show(lambda: Locator(**options).locate(image, phrase, top), image, output, as_json=as_json)


@click.command()
@shared.image_argument
@click.argument("sentence")
@click.option(
    "--bonus",
    type=float,
    help="What neighbouring words earn by sharing a region. 0 aligns each word alone; a large one "
    "keeps the sentence whole. Default: 0.25.",
)
@_drawing_option
@shared.model_option()
@shared.runtime_options
@shared.json_option
def align(
    image: Path,
    sentence: str,
    bonus: float | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Cut a sentence into snippets, each with its region.

    Prints for each snippet left, top, right and bottom in pixels, the score, and its words.
    The first use downloads CLIP (564 MB).

    \b
    Example:
      captioner align park.jpg "a man throws a frisbee to his dog" -o aligned.png
    """
    from captioner.matching.regions import Aligner
    from captioner.matching.snippets import DEFAULT_BONUS

    chosen = DEFAULT_BONUS if bonus is None else bonus
    _show(lambda: Aligner(**options).align(image, sentence, chosen), image, output, as_json=as_json)


def _show(
    find: "Callable[[], Sequence[Region]]", image: Path, output: Path | None, *, as_json: bool
) -> None:
    from captioner.outputs import region_drawing

    if output:
        region_drawing.check_drawing(output)
    regions = find()
    if output:
        region_drawing.draw_regions(image, regions, output)
    if as_json:
        click.echo(json.dumps([region_drawing.region_json(region) for region in regions]))
    else:
        click.echo("\n".join(map(region_drawing.region_line, regions)))
