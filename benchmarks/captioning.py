"""Speed and memory of whole `captioner caption` processes, beside BLIP-base and ResNet-152."""

import argparse
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageEnhance

from captioner.data.folders import find_pictures
from captioner.runtime.options import cpu_cores

EXAMPLES = Path(__file__).parent.parent / "examples"
CAPTION = ("-m", "captioner", "caption", "--device", "cpu")
PHOTO, TWELVE_MEGAPIXELS = (640, 480), (4000, 3000)

# A child's peak memory starts from its parent's, so each command is started by a bare interpreter.
_METER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0) if hasattr(os, "wait4") else (0, child.wait(), None)
unit = 1 if sys.platform == "darwin" else 1024
print(time.perf_counter() - start, usage.ru_maxrss * unit / 1e6 if usage else "nan")
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # not a number on Windows
    last_line: str


def run(*arguments: object, cache: Path | None = None) -> Cost:
    """One whole Python process."""
    command = [sys.executable, "-c", _METER, sys.executable, *map(str, arguments)]
    environment = os.environ | ({"CAPTIONER_CACHE": str(cache)} if cache else {})
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        sys.exit(f"{arguments} failed:\n{done.stderr}")
    seconds, megabytes = map(float, done.stdout.split())
    return Cost(seconds, megabytes, done.stderr.strip().rpartition("\n")[2])


def caption(folder: Path, *flags: object, done: int, skipped: int = 0) -> Cost:
    cost = run(*CAPTION, folder, *flags)
    if not cost.last_line.startswith(f"{done:,} done, {skipped:,} skipped, 0 failed"):
        sys.exit(f"Captioning {folder} did other work than was meant: {cost.last_line}")
    return cost


def make_photos(
    folder: Path, sources: Sequence[Path], count: int, size: tuple[int, int]
) -> list[Path]:
    """Crops in varied light, with a sensor's grain, which is what makes a JPEG slow to decode."""
    folder.mkdir()
    chance, grain = random.Random(0), Image.effect_noise(size, 60).convert("RGB")
    for number in range(count):
        image = Image.open(sources[number % len(sources)]).convert("RGB")
        left, top, right, bottom = (chance.uniform(0, 0.2) * side for side in image.size * 2)
        image = ImageEnhance.Brightness(image).enhance(chance.uniform(0.8, 1.2))
        image = image.resize(size, box=(left, top, image.width - right, image.height - bottom))
        Image.blend(image, grain, 0.07).save(folder / f"{number}.jpg", quality=92)
    return find_pictures([folder])


def repeated(folder: Path, photos: Sequence[Path], count: int) -> Path:
    """A folder of `count` links to the photos in turn. `caption` reuses nothing between files."""
    for number in range(count):
        photo = photos[number % len(photos)]
        target = folder / f"{number // 1000:03}" / f"{number:06}{photo.suffix}"
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(photo)
        except OSError:
            shutil.copyfile(photo, target)
    return folder


def peer_rates(photos: Sequence[Path]) -> tuple[float, float]:
    """Pictures a second of BLIP-base and of ResNet-152: warm, in batches of 8, the model alone."""
    import numpy as np
    import torch
    import torchvision
    from transformers import BlipConfig, BlipForConditionalGeneration

    from captioner.data.pictures import load_pixels

    def rate(model: Callable[[torch.Tensor], object], size: int) -> float:
        pixels = torch.from_numpy(np.stack([load_pixels(photo, size) for photo in photos]))
        batches = (pixels.permute(0, 3, 1, 2).contiguous() / 127.5 - 1).split(8)
        with torch.inference_mode():
            model(batches[0][:1])
            start = time.perf_counter()
            for batch in batches:
                model(batch)
        return len(photos) / (time.perf_counter() - start)

    # The published base model has 12 heads in its text decoder, where the default has 8.
    blip = BlipForConditionalGeneration(BlipConfig(text_config={"num_attention_heads": 12})).eval()
    forced = {"num_beams": 3, "min_new_tokens": 11, "max_new_tokens": 11}
    return (
        rate(lambda batch: blip.generate(batch, **forced), blip.config.vision_config.image_size),
        rate(torchvision.models.resnet152().eval(), 224),
    )


def row(what: str, measured: str, value: float, unit: str, low: float = 0, high: float = 0) -> str:
    target = f"at least {low:.3g}" if low else f"at most {high:.3g}"
    is_met = value >= low if low else value <= high
    verdict = "not measured" if math.isnan(value) else "yes" if is_met else "**no**"
    return f"| {what} | {measured} | {value:.3g}{unit} | {target}{unit} | {verdict} |"


def speed_rows(photos: Sequence[Path], scratch: Path, peer_pictures: int) -> Iterator[str]:
    count = len(photos)
    folder = repeated(scratch / "photos", photos, count)
    costs = {}
    for precision in ("int8", "float32"):
        caption(photos[0], "--precision", precision, done=1)  # builds the graphs
        flags = ("--precision", precision, "-o", scratch / f"{precision}.json")
        costs[precision] = caption(folder, *flags, done=count)
    int8, float32 = (count / cost.seconds for cost in costs.values())
    blip, resnet = peer_rates(photos[:peer_pictures])
    for what, ours, theirs, target in (
        ("8-bit, over BLIP-base", int8, blip, 35),
        ("8-bit, over ResNet-152 alone", int8, resnet, 5),
        ("Float32, over BLIP-base", float32, blip, 20),
    ):
        yield row(what, f"{ours:.1f} / {theirs:.2f} pictures/s", ours / theirs, "x", low=target)

    large_count = max(2, count // 2)
    large = make_photos(scratch / "12mp", photos, min(8, large_count), TWELVE_MEGAPIXELS)
    cost = caption(repeated(scratch / "large", large, large_count), done=large_count)
    rate, size = large_count / cost.seconds, large[0].stat().st_size / 1e6
    what = f"12-megapixel JPEGs of {size:.1f} MB, over small ones"
    yield row(what, f"{rate:.1f} / {int8:.1f} pictures/s", rate / int8, "x", low=1 / 3)

    for precision, cost in costs.items():
        yield row(f"Peak memory, {precision}", f"{count:,} photos", cost.megabytes, " MB", high=700)
    many = repeated(scratch / "many", photos, 10 * count)
    more = caption(many, "-o", scratch / "many.json", done=10 * count).megabytes
    less = costs["int8"].megabytes
    what = "Peak memory, ten times as many"
    yield row(what, f"{more:.0f} / {less:.0f} MB", more / less, "x", high=1.1)


def start_rows(photo: Path, scratch: Path, repeats: int) -> Iterator[str]:
    first = run(*CAPTION, photo, cache=scratch / "empty-cache")
    measured = f"{first.megabytes:.0f} MB at its peak"
    yield row("First run, building the graphs", measured, first.seconds, " s", high=60)
    commands = [("-c", "import torch"), (*CAPTION, photo), ("-m", "captioner", "caption", "--help")]
    rounds = [[run(*command).seconds for command in commands] for _ in range(repeats)]
    torch, one, usage = (sorted(times)[repeats // 2] for times in zip(*rounds, strict=True))
    for what, ours, target in (("One picture", one, 0.5), ("`--help`", usage, 0.2)):
        measured = f"{ours:.2f} / {torch:.2f} s"
        yield row(f"{what}, over `import torch`", measured, ours / torch, "x", high=target)


def rerun_rows(scratch: Path, count: int) -> Iterator[str]:
    """The finished job is set up with one fixed caption; the rerun is the real command."""
    from unittest.mock import patch

    from captioner.captioning.pipeline import Caption, Captioner
    from captioner.outputs.caption_job import caption_files

    tiny = make_photos(scratch / "tiny", find_pictures([EXAMPLES]), 5, (32, 24))
    folder = repeated(scratch / "finished", tiny, count)
    fixed = Caption("A cat sitting on a wooden table next to a window.", 0.5)
    jobs = [("-o", "output", scratch / f"finished.{kind}") for kind in ("json", "csv", "html")]
    jobs += [("--sidecar", "sidecar", kind) for kind in ("txt", "caption", "xmp")]
    for flag, keyword, value in jobs:
        with patch.object(Captioner, "caption_all", lambda _, batch, __: [fixed] * len(batch)):
            caption_files(folder, **{keyword: value})
        cost = caption(folder, flag, value, done=0, skipped=count)
        what = f"Rerun over {count:,}, `{flag} {Path(value).name}`"
        yield row(what, f"{cost.megabytes:.0f} MB at its peak", cost.seconds, " s", high=10)


def main(arguments: Sequence[str] | None = None) -> None:
    parts = ["speed", "start", "rerun"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--photos", type=Path, help="full-size photos; default: made from examples/"
    )
    parser.add_argument("--count", type=int, default=400, help="photos to time")
    parser.add_argument("--peer-pictures", type=int, default=24)
    parser.add_argument("--finished", type=int, default=100_000, help="pictures in a rerun")
    parser.add_argument("--repeats", type=int, default=5, help="of each start; the median counts")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    asked = parser.parse_args(arguments)

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if asked.photos:
            photos = find_pictures([asked.photos])[: asked.count]
        else:
            photos = make_photos(scratch / "made", find_pictures([EXAMPLES]), asked.count, PHOTO)
        if len(photos) < asked.count:
            parser.error(f"{asked.photos} has {len(photos)} photos, and {asked.count} are needed")
        caption(photos[0], done=1)  # fetches the encoder, which no figure includes
        source = asked.photos or "crops of examples/"
        print(f"{len(photos):,} photos ({source}), beam 3, cores: {cpu_cores()}.")
        print("Ours is the whole process; BLIP-base and ResNet-152 are the warm model alone.\n")
        print("| Figure | Measured | Result | Target | Met |\n|---|---|---|---|---|")
        rows = {
            "speed": speed_rows(photos, scratch, asked.peer_pictures),
            "start": start_rows(photos[0], scratch, asked.repeats),
            "rerun": rerun_rows(scratch, asked.finished),
        }
        for part in asked.only:
            for line in rows[part]:
                print(line, flush=True)


if __name__ == "__main__":
    main()
