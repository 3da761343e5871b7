"""Options that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click
from click.shell_completion import CompletionItem

F = TypeVar("F", bound=Callable[..., object])


def complete_model(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    names = [name for name in ("default", "large") if name.startswith(typed)]
    return list(map(CompletionItem, names)) or [CompletionItem(typed, type="file")]


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

model_option = click.option(
    "--model",
    default="default",
    type=click.Path(),
    metavar="FILE",
    help="Default: the shipped model.",
)

encoder_folder_option = click.option(
    "--encoder-folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Read the encoder's weights here, not from the hub. Also CAPTIONER_ENCODER.",
)


def coco_options(command: F) -> F:
    """Adds the parameters `data_folder` and `mirror`."""
    folder = click.option(
        "--data-folder",
        type=click.Path(file_okay=False, path_type=Path),
        help="Where COCO is kept. Also CAPTIONER_DATA.",
    )
    mirror = click.option(
        "--mirror", metavar="URL", help="Fetch COCO from here. Also CAPTIONER_COCO_MIRROR."
    )
    return folder(mirror(command))


def runtime_options(command: F) -> F:
    """Adds the parameters `device`, `precision` and `encoder_folder`."""
    device = click.option(
        "--device",
        type=click.Choice(["auto", "cpu", "cuda", "mps"]),
        default="auto",
        help="auto takes a GPU if there is one and the job is large enough to repay starting it.",
    )
    precision = click.option(
        "--precision",
        type=click.Choice(["auto", "int8", "float32"]),
        default="auto",
        help="auto runs the encoder in 8 bits on a CPU. float32 is the reference.",
    )
    return device(precision(encoder_folder_option(command)))
