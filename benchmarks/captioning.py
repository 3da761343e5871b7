"""Speed and memory of whole `captioner caption` processes, beside SmolVLM and ResNet-152."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.inputs import EXAMPLES, TWELVE_MEGAPIXELS, make_photos, photos_to_time, repeated
from benchmarks.meter import CAPTIONER, IMPORT_TORCH, TARGETS, Cost, median_seconds, row, run
from captioner.data.folders import find_pictures
from captioner.runtime.options import cpu_cores

CAPTION = (*CAPTIONER, "caption", "--device", "cpu")
PEER = "HuggingFaceTB/SmolVLM-256M-Instruct"
RUNS = {"default": (), "float32": ("--precision", "float32"), "large": ("--model", "large")}


def caption(folder: Path, *flags: object, done: int, skipped: int = 0) -> Cost:
    cost = run(*CAPTION, folder, *flags)
    if not cost.last_message.startswith(f"{done:,} done, {skipped:,} skipped, 0 failed"):
        raise SystemExit(f"Captioning {folder} did other work than was meant: {cost.last_message}")
    return cost


def peer_rates(photos: Sequence[Path]) -> tuple[float, float]:
    """Pictures a second of SmolVLM-256M and of ResNet-152: warm, the model alone."""
    import numpy as np
    import torch
    import torchvision
    from transformers import AutoModelForImageTextToText, AutoProcessor

    from captioner.data.pictures import load_picture, load_pixels

    @torch.inference_mode()
    def rate(model: Callable[[Sequence[Path]], object], batch: int) -> float:
        model(photos[:1])
        start = time.perf_counter()
        for first in range(0, len(photos), batch):
            model(photos[first : first + batch])
        return len(photos) / (time.perf_counter() - start)

    reader = AutoProcessor.from_pretrained(
        PEER, do_image_splitting=False, size={"longest_edge": 512}
    )
    peer = AutoModelForImageTextToText.from_pretrained(PEER, dtype=torch.bfloat16)
    request = [
        {"type": "image"},
        {"type": "text", "text": "Write a short caption for this picture."},
    ]
    prompt = reader.apply_chat_template(
        [{"role": "user", "content": request}], add_generation_prompt=True
    )
    resnet = torchvision.models.resnet152().eval()
    pixels = {photo: load_pixels(photo, 224) for photo in photos}

    def write(some: Sequence[Path]) -> object:
        images = [[load_picture(photo, 512).image] for photo in some]
        inputs = reader(text=[prompt] * len(some), images=images, return_tensors="pt")
        return peer.generate(**inputs, max_new_tokens=22, do_sample=False)

    def encode(some: Sequence[Path]) -> object:
        batch = torch.from_numpy(np.stack([pixels[photo] for photo in some]))
        return resnet(batch.permute(0, 3, 1, 2).contiguous() / 127.5 - 1)

    return rate(write, 32), rate(encode, 8)


def warm_rates(photos: Sequence[Path]) -> tuple[float, float]:
    """Pictures a second from files to captions, and from files to features, in a warm process."""
    from captioner import Captioner
    from captioner.features.stream import map_pictures
    from captioner.runtime.encoder import EncoderRunner
    from captioner.runtime.options import RuntimeOptions

    captioner = Captioner(device="cpu")
    [model] = captioner.models
    encoder = EncoderRunner.of_file(model, "cpu", RuntimeOptions())

    def encode(some: Sequence[Path]) -> Iterator[object]:
        return map_pictures(
            lambda pixels: encoder.project(encoder.raw(pixels), model.projection).pooled,
            *(some, encoder.spec.size, "cpu"),
        )

    def rate(work: Callable[[Sequence[Path]], Iterator[object]]) -> float:
        list(work(photos[:4]))
        start = time.perf_counter()
        return len(list(work(photos))) / (time.perf_counter() - start)

    return rate(captioner.caption_all), rate(encode)


def speed_rows(photos: Sequence[Path], scratch: Path, peer_pictures: int) -> Iterator[str]:
    count = len(photos)
    folder = repeated(scratch / "photos", photos, count)
    costs = {}
    for name, flags in RUNS.items():
        caption(photos[0], *flags, done=1)  # builds the graphs
        costs[name] = caption(folder, *flags, "-o", scratch / f"{len(costs)}.json", done=count)
    int8, float32, strong = (count / cost.seconds for cost in costs.values())
    peer, resnet = peer_rates(photos[:peer_pictures])
    for what, ours, theirs, target in (
        ("`default`, over SmolVLM-256M", int8, peer, 35),
        ("`default`, over ResNet-152 alone", int8, resnet, 5),
        ("`default` in float32, over SmolVLM-256M", float32, peer, 20),
        ("`default`, warm, over its encoder alone", *warm_rates(photos), 0.9),
        ("`large`, over SmolVLM-256M", strong, peer, 20),
        ("`large`, over ResNet-152 alone", strong, resnet, 2),
    ):
        yield row(what, f"{ours:.1f} / {theirs:.2f} pictures/s", ours / theirs, "x", low=target)

    large_count = max(2, count // 2)
    large = make_photos(scratch / "12mp", photos, min(8, large_count), TWELVE_MEGAPIXELS)
    cost = caption(repeated(scratch / "large", large, large_count), done=large_count)
    rate, size = large_count / cost.seconds, large[0].stat().st_size / 1e6
    what = f"12-megapixel JPEGs of {size:.1f} MB, over small ones"
    yield row(what, f"{rate:.1f} / {int8:.1f} pictures/s", rate / int8, "x", low=1 / 3)

    for name, cost in costs.items():
        limit = 800 if name == "large" else 700
        yield row(f"Peak memory, {name}", f"{count:,} photos", cost.megabytes, " MB", high=limit)
    many = repeated(scratch / "many", photos, 10 * count)
    more = caption(many, "-o", scratch / "many.json", done=10 * count).megabytes
    less = costs["default"].megabytes
    what = "Peak memory, ten times as many"
    yield row(what, f"{more:.0f} / {less:.0f} MB", more / less, "x", high=1.1)


def start_rows(photo: Path, scratch: Path, repeats: int) -> Iterator[str]:
    first = run(*CAPTION, photo, cache=scratch / "empty-cache")
    measured = f"{first.megabytes:.0f} MB at its peak"
    yield row("First run, building the graphs", measured, first.seconds, " s", high=60)
    large = (*CAPTION, photo, *RUNS["large"])
    run(*large)
    commands = [IMPORT_TORCH, (*CAPTION, photo), large, (*CAPTIONER, "caption", "--help")]
    torch, *times = median_seconds(commands, repeats)
    names = ("One picture", "One picture with `large`", "`--help`")
    for what, ours, target in zip(names, times, (0.5, 1, 0.2), strict=True):
        measured = f"{ours:.2f} / {torch:.2f} s"
        yield row(f"{what}, over `import torch`", measured, ours / torch, "x", high=target)


def rerun_rows(scratch: Path, count: int) -> Iterator[str]:
    """The finished job is set up with one fixed caption; the rerun is the real command."""
    from unittest.mock import patch

    from captioner.captioning.pipeline import Caption, Captioner
    from captioner.jobs.caption import caption_files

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
        yield row(what, f"{cost.megabytes:.0f} MB at its peak", cost.seconds, " s", high=3)


def main(arguments: Sequence[str] | None = None) -> None:
    parts = ["speed", "start", "rerun"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--photos", type=Path, help="full-size photos; default: made from examples/"
    )
    parser.add_argument("--count", type=int, default=400, help="photos to time")
    parser.add_argument("--peer-pictures", type=int, default=32)
    parser.add_argument("--finished", type=int, default=100_000, help="pictures in a rerun")
    parser.add_argument("--repeats", type=int, default=5, help="of each start; the median counts")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    asked = parser.parse_args(arguments)

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        photos = photos_to_time(asked.photos, scratch, asked.count)
        caption(photos[0], done=1)  # fetches the encoder, which no figure includes
        source = asked.photos or "crops of examples/"
        print(f"{len(photos):,} photos ({source}), beam 3, cores: {cpu_cores()}.")
        print("Ours is the whole process; SmolVLM and ResNet-152 are the warm model alone.\n")
        print(TARGETS)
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
