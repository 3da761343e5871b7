"""Options that several commands take."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import click
from click.shell_completion import CompletionItem

F = TypeVar("F", bound=Callable[..., object])

ANY_PATH = click.Path(path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


def names_or_file(names: Iterable[str], typed: str) -> list[CompletionItem]:
    found = [CompletionItem(name) for name in names if name.startswith(typed)]
    return found or [CompletionItem(typed, type="file")]


def _complete_model(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    return names_or_file(("default", "large"), typed)


def output_option(text: str, metavar: str = "FILE", kind: click.Path = OUTPUT) -> Callable[[F], F]:
    return click.option("-o", "--output", type=kind, metavar=metavar, help=text)


def sidecar_option(text: str) -> Callable[[F], F]:
    kinds = click.Choice(["txt", "caption", "xmp", "xmp-adobe"], case_sensitive=False)
    return click.option("--sidecar", type=kinds, help=text)


def model_option(
    text: str = "Default: the shipped model.", metavar: str = "FILE"
) -> Callable[[F], F]:
    complete = _complete_model if "large" in metavar else None
    return click.option(
        "--model",
        default="default",
        type=click.Path(),
        metavar=metavar,
        shell_complete=complete,
        help=text,
    )


def models_option(text: str, metavar: str) -> Callable[[F], F]:
    return click.option(
        "--model",
        "models",
        multiple=True,
        type=click.Path(),
        metavar=metavar,
        shell_complete=_complete_model,
        help=f"{text} Repeat it for an ensemble.",
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
image_argument = click.argument("image", type=EXISTING_FILE)
beam_option = click.option(
    "--beam-size", default=3, show_default=True, help="Sentences searched at once."
)
exclude_option = click.option(
    "--exclude",
    multiple=True,
    metavar="GLOB",
    help="Pass over files and folders such as '*.png' or drafts. May be repeated.",
)


def reading_options(command: F) -> F:
    """Adds the parameters `caption_key`, `image_key` and `exclude`."""
    caption = click.option("--caption-key", metavar="KEY", help="The field with the captions.")
    image = click.option("--image-key", metavar="KEY", help="The field that names the picture.")
    return caption(image(exclude_option(command)))


def decoding_options(command: F) -> F:
    """Adds the parameters `beam_size`, `length_penalty` and `allow_repeats`."""
    penalty = click.option(
        "--length-penalty", type=float, help="Higher favours longer captions. Default: the model's."
    )
    repeats = click.option(
        "--allow-repeats", is_flag=True, help="Let a caption say the same thing twice."
    )
    return beam_option(penalty(repeats(command)))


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
    folder = click.option(
        "--encoder-folder",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Read the encoder's weights here, not from the hub. Also CAPTIONER_ENCODER.",
    )
    return device(precision(folder(command)))
