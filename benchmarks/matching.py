"""Times `search` and `locate` as whole processes, beside captioning and the import of torch."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.inputs import make_photos, photos_to_time, repeated, unseen
from benchmarks.meter import CAPTIONER, IMPORT_TORCH, TARGETS, median_seconds, row, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="default: made from examples/")
    parser.add_argument("--count", type=int, default=1000, help="pictures to index and to caption")
    parser.add_argument("--large", type=int, default=100_000, help="pictures to search")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        photos = photos_to_time(asked.photos, scratch, 400)
        # Copies are encoded once, and cost a query as much as any other picture.
        tiny = make_photos(scratch / "tiny", photos, 5, (32, 24))
        query = (*CAPTIONER, "search", repeated(scratch / "crowd", tiny, asked.large), "a beach")
        locate = (*CAPTIONER, "locate", photos[0], "a person")
        median_seconds([query, locate, (*CAPTIONER, "caption", photos[0])], 1)  # warms the caches

        print(TARGETS)
        torch, *ours = median_seconds([IMPORT_TORCH, query, locate], 5)
        names = (f"`search` among {asked.large:,} indexed pictures", "`locate`")
        for what, seconds in zip(names, ours, strict=True):
            measured = f"{seconds:.2f} / {torch:.2f} s"
            print(row(f"{what}, over `import torch`", measured, seconds / torch, "x", high=1))
        unseen(fresh := scratch / "fresh", photos, asked.count)
        indexing = asked.count / run(*CAPTIONER, "search", fresh, "a dog").seconds
        captioning = asked.count / run(*CAPTIONER, "caption", fresh).seconds
        measured = f"{indexing:.1f} / {captioning:.1f} pictures/s"
        print(row("Indexing, over captioning", measured, indexing / captioning, "x", low=1))


if __name__ == "__main__":
    main()
