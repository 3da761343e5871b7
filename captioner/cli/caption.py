"""captioner caption"""

import json
import logging
from pathlib import Path
from typing import Any

import click

from captioner.cli.shared import runtime_options

log = logging.getLogger(__name__)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write COCO results here.")
@click.option("--model", "models", multiple=True, help="A model file. Default: the shipped one.")
@click.option("--beam-size", default=3, show_default=True, help="Sentences searched at once.")
@runtime_options
def caption(
    paths: tuple[Path, ...],
    output: Path | None,
    models: tuple[str, ...],
    beam_size: int,
    **runtime: Any,
) -> None:
    """Caption pictures, and the folders that hold them.

    \b
    Example:
      captioner caption photos -o captions.json
    """
    from captioner.captioning.options import CaptionOptions
    from captioner.captioning.pipeline import Caption, Captioner
    from captioner.data.folders import find_pictures
    from captioner.data.picture_ids import coco_id
    from captioner.errors import CaptionerError
    from captioner.files import write_atomically

    if output and output.exists():
        raise CaptionerError(f"{output} exists already.")
    pictures = find_pictures(paths)
    results = Captioner(*models, **runtime).caption_all(pictures, CaptionOptions(beam_size))
    rows = []
    for picture, result in zip(pictures, results, strict=True):
        if isinstance(result, Caption):
            click.echo(f"{picture}\t{result.text}")
            image_id = coco_id(picture.name) or picture.name
            rows.append({"image_id": image_id, "file_name": picture.name, "caption": result.text})
        else:
            log.error("%s", result)
    if output:
        write_atomically(output, json.dumps(rows))
    if len(rows) < len(pictures):
        raise SystemExit(1)
