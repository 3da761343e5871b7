"""captioner locate"""

from pathlib import Path
from typing import Any

import click

from captioner.cli import shared
from captioner.cli.regions import drawing_option, show_regions


@click.command()
@shared.image_argument
@click.argument("phrase")
@click.option("-n", "--top", default=1, show_default=True, help="How many boxes, best first.")
@drawing_option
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
    from captioner.matching.locate import Locator

    show_regions(
        lambda: Locator(**options).locate(image, phrase, top), image, output, as_json=as_json
    )
