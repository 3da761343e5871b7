"""The caption command around a model that names a picture's top left colour."""

import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from PIL import Image, ImageColor

from captioner.captioning.pipeline import Caption
from captioner.cli import cli
from captioner.data.pictures import PictureError, load_pixels
from captioner.jobs import caption as caption_job

CONFIDENCES = {"red": 0.9, "green": 0.6, "blue": 0.2, "white": 0.5, "black": 0.5, "gray": 0.5}
KINDS = {"white": "blank", "black": "drawing"}


class FakeCaptioner:
    seen: list[str] = []  # noqa: RUF012 - the pictures decoded in the latest run
    before_each = after_each = None

    def __init__(self, *models, **_):
        self.models = [SimpleNamespace(identity=model) for model in models or ["default"]]
        self.noun = "object" if "other" in models else "thing"

    def caption_all(self, pictures, options):
        for picture in map(Path, pictures):
            if FakeCaptioner.before_each:
                FakeCaptioner.before_each(picture)
            self.seen.append(picture.as_posix())
            try:
                pixel = load_pixels(picture, 8)[0, 0].astype(int)
            except PictureError as error:
                yield error
                continue
            colour = min(CONFIDENCES, key=lambda name: abs(pixel - ImageColor.getrgb(name)).sum())
            others = (Caption(options.styled(f"guess {n}"), 0.1) for n in range(1, options.n_best))
            text = options.styled(f"a {colour} {self.noun}")
            keywords = (colour, "square", "paint")[: options.keywords]
            if FakeCaptioner.after_each:
                FakeCaptioner.after_each(picture)
            yield Caption(text, CONFIDENCES[colour], tuple(others), KINDS.get(colour), keywords)


@pytest.fixture
def caption(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(caption_job, "Captioner", FakeCaptioner)
    monkeypatch.setattr(FakeCaptioner, "before_each", None)
    monkeypatch.setattr(FakeCaptioner, "after_each", None)

    def run(*arguments, status=0, stdin=None):
        FakeCaptioner.seen = []
        result = CliRunner().invoke(cli, ["caption", *arguments], stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.seen = FakeCaptioner.seen
        return result

    return run


def paint(name, colour="red", **how):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (16, 16), colour).save(name, **how)


def read(name):
    return Path(name).read_text(encoding="utf-8")


if __name__ == "__main__":  # SIGNAL PICTURE ARGUMENTS...: gets the signal on reaching the picture
    name, last = sys.argv[1:3]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    caption_job.Captioner = FakeCaptioner
    FakeCaptioner.before_each = lambda p: (
        p.name == last and os.kill(os.getpid(), signal.Signals[name])
    )
    cli(["caption", *sys.argv[3:]])
