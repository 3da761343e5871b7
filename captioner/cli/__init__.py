"""The command line. A command imports what it needs inside its function, to keep --help instant."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings

import click

from captioner import __version__
from captioner.cli.caption import caption
from captioner.cli.download import download
from captioner.cli.evaluate import evaluate
from captioner.cli.explain import explain
from captioner.cli.regions import align, locate
from captioner.cli.review import review
from captioner.cli.score import score
from captioner.cli.search import search
from captioner.cli.train import train
from captioner.errors import CaptionerError, UsageError
from captioner.terminal import printable, printable_lines


class _Messages(logging.Handler):
    """Writes to standard error without tearing a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning: " if record.levelno == logging.WARNING else ""
        if isinstance(record.args, tuple):  # a line end in a path is not one of the message's
            record.args = tuple(
                printable(str(arg)) if isinstance(arg, os.PathLike) else arg for arg in record.args
            )
        write = bars.tqdm.write if (bars := sys.modules.get("tqdm")) else print
        write(label + printable_lines(record.getMessage()), file=sys.stderr)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(printable_lines(str(error))) from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left
        except (CaptionerError, OSError) as error:
            raise click.ClickException(printable_lines(str(error))) from error
        except click.ClickException as error:  # some of click's own repeat an argument
            if (message := printable_lines(error.message)) != error.message:
                raise click.UsageError(message) from error
            raise


@click.group(
    cls=_Commands,
    commands=[caption, review, train, score, evaluate, explain, search, locate, align, download],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="captioner")
def cli() -> None:
    """Caption pictures, train captioning models and score captions.

    \b
    Example:
      captioner caption photos -o captions.json
    """
    # Pillow warns of odd metadata without naming the file. What matters is reported by name.
    warnings.filterwarnings("ignore", module="PIL")
    logger = logging.getLogger("captioner")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


def main() -> None:
    # A short command spends a tenth of its time looking for cycles, as it imports and as it ends.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe has a legacy encoding
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    # On Windows click would expand even quoted arguments, so that "set [v2]" could select "set 2".
    cli(prog_name="captioner", windows_expand_args=False)
