"""Speed and memory of whole `captioner caption` processes, beside BLIP-base and ResNet-152."""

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


def caption(folder: Path, *flags: object, done: int, skipped: int = 0) -> Cost:
    cost = run(*CAPTION, folder, *flags)
    if not cost.last_message.startswith(f"{done:,} done, {skipped:,} skipped, 0 failed"):
        raise SystemExit(f"Captioning {folder} did other work than was meant: {cost.last_message}")
    return cost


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
    commands = [IMPORT_TORCH, (*CAPTION, photo), (*CAPTIONER, "caption", "--help")]
    torch, one, usage = median_seconds(commands, repeats)
    for what, ours, target in (("One picture", one, 0.5), ("`--help`", usage, 0.2)):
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
        photos = photos_to_time(asked.photos, scratch, asked.count)
        caption(photos[0], done=1)  # fetches the encoder, which no figure includes
        source = asked.photos or "crops of examples/"
        print(f"{len(photos):,} photos ({source}), beam 3, cores: {cpu_cores()}.")
        print("Ours is the whole process; BLIP-base and ResNet-152 are the warm model alone.\n")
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
