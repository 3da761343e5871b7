"""What the commands that find regions in one picture share."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from captioner.cli import shared

if TYPE_CHECKING:
    from captioner.matching.boxes import Region

drawing_option = shared.output_option("Draw the boxes in this .png or .jpg file.")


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
