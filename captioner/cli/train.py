"""captioner train"""

import json
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from captioner.cli import shared

# Listed here, since their own registries import torch.
ARCHS = (
    *("adaptive", "spatial", "soft", "hard", "show-tell", "mrnn"),
    *("two-branch", "cca", "alignment"),
)


def _recipes(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    from captioner.training.recipe import built_in_recipes

    return shared.names_or_file(sorted(built_in_recipes()), typed)


@click.command()
@click.argument("data", nargs=-1, required=True, type=click.Path())
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The run's folder. The model is its model.safetensors.",
)
@click.option("--arch", type=click.Choice(ARCHS), help="The architecture. Default: adaptive.")
@click.option(
    "--recipe",
    metavar="NAME|FILE.toml",
    shell_complete=_recipes,
    help="default, large, fine-tune, paper, or a file.",
)
@click.option(
    "--from",
    "start_from",
    type=click.Path(),
    metavar="FILE|default",
    help="Fine-tune this model, or the shipped one.",
)
@click.option("--epochs", type=int, help="Epochs in all, shared among the recipe's stages.")
@click.option("--limit", type=int, help="A trial on this many training pictures.")
@click.option(
    "--images",
    multiple=True,
    type=shared.EXISTING,
    help="Where the pictures are, if not beside the annotations. Repeat it for each DATA in turn.",
)
@click.option(
    "--extra",
    multiple=True,
    type=click.Path(),
    metavar="DATA",
    help="A set for the first epochs only, whose style the captions should not take.",
)
@click.option(
    "--all-labels",
    is_flag=True,
    help="Also take the machine's captions that no person has corrected or approved.",
)
@click.option("--seed", type=int, help="Default: the recipe's.")
@shared.reading_options
@shared.coco_options
@shared.runtime_options
@shared.json_option
def train(as_json: bool, **options: Any) -> None:
    """Train a model. The same command goes on after a stop.

    DATA is "coco", an annotation file, or a folder with sidecars or metadata. Several may be named.

    \b
    Examples:
      captioner train coco --out run
      captioner train my-photos --from default --out run
    """
    from captioner.training import run

    result = run.train(**options)
    click.echo(json.dumps(result.as_json(), indent=2) if as_json else result.as_text())
