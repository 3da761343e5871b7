"""captioner download"""

import json
from typing import Any

import click

from captioner.cli import shared


@click.group()
def download() -> None:
    """Fetch what a machine without a network will need.

    \b
    Example:
      captioner download coco
    """


@download.command()
@click.option("--limit", type=int, help="Only the pictures that `train --limit` would use.")
@click.option(
    "--images",
    type=shared.EXISTING,
    help="A copy of COCO that you have. Only the split is then fetched.",
)
@shared.coco_options
@shared.json_option
def coco(as_json: bool, **options: Any) -> None:
    """Fetch COCO (20.2 GB) with the Karpathy split.

    The same command goes on after a stop, and checks and repairs what is already there.

    \b
    Example:
      captioner download coco --data-folder /shared/data
    """
    from captioner.data.datasets import download_coco

    result = download_coco(**options)
    if as_json:
        click.echo(json.dumps({"folder": str(result.folder), "pictures": result.pictures}))
    else:
        counts = ", ".join(f"{count:,} {split}" for split, count in result.pictures.items())
        click.echo(f"COCO is ready in {result.folder}: {counts}.")


@download.command()
@click.option(
    "--model",
    type=click.Choice(["default", "large"]),
    default="default",
    help="Whose encoder: CLIP's ResNet-50 (154 MB), or SigLIP (813 MB with its text tower).",
)
@click.option("--text", is_flag=True, help="Also the text tower (408 MB), for training and search.")
@shared.json_option
def encoder(model: str, text: bool, as_json: bool) -> None:
    """Fetch a shipped model's encoder, and print where its files are.

    For another machine, copy them into one folder and name it with CAPTIONER_ENCODER. To hold both
    encoders, it takes the subfolders resnet50_clip.openai and siglip-base-patch16-224.

    \b
    Examples:
      captioner download encoder --text
      captioner download encoder --model large
    """
    from captioner.data.encoders import SHIPPED_ENCODERS

    paths = list(map(str, SHIPPED_ENCODERS[model].download(text=text)))
    click.echo(json.dumps({"files": paths}) if as_json else "\n".join(paths))
