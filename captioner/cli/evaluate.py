"""captioner evaluate"""

import json
from typing import Any

import click

from captioner.cli import shared


@click.command()
@click.argument("data", type=click.Path())
@click.option(
    "--task",
    type=click.Choice(["captions", "retrieval", "grounding", "localization"]),
    default="captions",
    show_default=True,
    help="What to measure.",
)
@shared.models_option(
    "A model file, or large, search, locate, align or clip. Default: default or, for "
    "localization, locate.",
    "NAME|FILE",
)
@click.option("--split", metavar="NAME", help="Default: test, or else val, or else everything.")
@click.option(
    "--images", type=shared.EXISTING, help="Where the pictures are, if not beside the annotations."
)
@click.option("--limit", type=int, help="Only this many pictures, the same ones every time.")
@shared.output_option(
    "Write the captions as COCO results or, for the other tasks, what --json prints.", "FILE.json"
)
@click.option("--overwrite", is_flag=True, help="Let -o replace a file.")
@shared.decoding_options
@click.option(
    "--trained-on",
    type=click.Path(),
    metavar="DATA",
    help="The captions that a novel one is not among. Default: DATA's training split.",
)
@click.option(
    "--instances",
    type=shared.EXISTING_FILE,
    help="A COCO instances file. Adds CHAIR to captions, and localization to grounding.",
)
@click.option(
    "--fit-encoder",
    type=click.Choice(["auto", "siglip", "clip", "none"]),
    default="auto",
    show_default=True,
    help="What judges Fit and RefFit; auto is the model's own encoder. Downloaded once: clip's "
    "text tower is 408 MB, and siglip 813 MB.",
)
@click.option(
    "--threshold",
    default=0.3,
    show_default=True,
    help="The share of its peak from which an attention map is boxed.",
)
@shared.reading_options
@shared.coco_options
@shared.runtime_options
@shared.json_option
def evaluate(data: str, models: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Measure a model on a split of a data set.

    DATA is "coco", an annotation file, or a folder with sidecars or metadata.

    \b
    captions      all of `score`'s metrics, perplexity, and the share of novel captions
    retrieval     recall at 1, 5 and 10, and median rank, in both directions
    grounding     how much the model looks for each word, and how well it finds objects
    localization  how well a matching model finds phrases, in the Flickr30k Entities layout

    \b
    Examples:
      captioner evaluate dataset_flickr8k.json --model run -o results.json
      captioner evaluate dataset_flickr8k.json --task retrieval --limit 200
      captioner evaluate coco --task grounding --instances instances_val2014.json
      captioner evaluate flickr30k-entities --task localization
    """
    from captioner.captioning.options import CaptionOptions
    from captioner.jobs import evaluate as job

    decoding = {name: flags.pop(name) for name in ("beam_size", "length_penalty", "allow_repeats")}
    result = job.evaluate(data, *models, options=CaptionOptions(**decoding), **flags)
    click.echo(json.dumps(result.as_json(), indent=2) if as_json else result.as_text())
    if result.left_out:
        raise SystemExit(1)
