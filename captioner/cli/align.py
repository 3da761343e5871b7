"""captioner align"""

from pathlib import Path
from typing import Any

import click

from captioner.cli import shared
from captioner.cli.regions import drawing_option, show_regions


@click.command()
@shared.image_argument
@click.argument("sentence")
@click.option(
    "--bonus",
    type=float,
    help="What neighbouring words earn by sharing a region. 0 aligns each word alone; a large one "
    "keeps the sentence whole. Default: 0.25.",
)
@drawing_option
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
    from captioner.matching.align import Aligner
    from captioner.matching.snippets import DEFAULT_BONUS

    chosen = DEFAULT_BONUS if bonus is None else bonus
    show_regions(
        lambda: Aligner(**options).align(image, sentence, chosen), image, output, as_json=as_json
    )
