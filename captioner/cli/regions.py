"""What the commands that find regions in one picture share."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from captioner.matching.boxes import Region

image_argument = click.argument(
    "image", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
drawing_option = click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the boxes in this .png or .jpg file.",
)


def show_regions(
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
