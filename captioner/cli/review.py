"""captioner review"""

from typing import Any

import click

from captioner.cli import shared


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False)
)
@shared.output_option(
    "The table or gallery that holds the captions, as given to caption.", kind=shared.ANY_PATH
)
@shared.sidecar_option("The files beside the pictures that hold them.")
@shared.exclude_option
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def review(paths: tuple[str, ...], no_browser: bool, **flags: Any) -> None:
    """Check and correct captions in the browser.

    Prints the address of a page that only this computer can reach, and opens it. Each change is
    saved at once, in every output named, and is yours from then on. Ctrl-C ends it.

    \b
    Examples:
      captioner review photos -o captions.csv
      captioner review photos --sidecar txt
    """
    from captioner.review.serving import review_files

    summary = review_files(paths, open_browser=not no_browser, on_ready=click.echo, **flags)
    click.echo(summary, err=True)
