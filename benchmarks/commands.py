"""Every command and its Python call, on an input of the usual size and on one ten times that."""

import argparse
import json
import random
import shlex
import tempfile
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from benchmarks.inputs import make_photos, photos_to_time, unseen
from benchmarks.meter import CAPTIONER, Cost, run
from tests.scoring.oracle import captions_of_a_picture

SENTENCE = "a man in a red shirt stands beside a tree "
TIMED_CALL = """
import time, captioner
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def write_captions(names: Sequence[str]) -> None:
    """references.json with five captions for each name, and results.json with one more."""
    chance = random.Random(0)
    sets = {name: captions_of_a_picture(chance, 6) for name in names}
    Path("references.json").write_text(json.dumps({k: x[1:] for k, x in sets.items()}))
    Path("results.json").write_text(json.dumps({k: x[0] for k, x in sets.items()}))


def folder(photos: Sequence[Path], count: int) -> None:
    write_captions([path.as_posix() for path in unseen(Path("photos"), photos, count)])


def captions(_: Sequence[Path], count: int) -> None:
    write_captions([f"{number}.jpg" for number in range(count)])


def one_photo(photos: Sequence[Path], megapixels: int) -> None:
    side = round((megapixels * 1e6 / 12) ** 0.5)
    make_photos(Path("one"), photos, 1, (4 * side, 3 * side))


class Case(NamedTuple):
    """In `command` and `call`, {text} is a sentence of 10 words, or of 100 for the large input."""

    name: str
    prepare: Callable[[Sequence[Path], int], None]
    size: int
    unit: str
    command: str
    call: str


CASES = [
    Case(
        *("caption", folder, 100, "photos"),
        "caption photos -o out.json",
        "captioner.caption_files('photos', output='out.json')",
    ),
    Case(
        *("caption -o FILE.html", folder, 100, "photos"),
        "caption photos -o out.html",
        "captioner.caption_files('photos', output='out.html')",
    ),
    Case(
        *("caption --regions 5", folder, 50, "photos"),
        "caption photos --regions 5",
        "photos = [f'photos/{{n}}.jpg' for n in range({size})]\n"
        "list(captioner.RegionCaptioner().caption_all(photos, 5))",
    ),
    Case(
        *("train --from default --epochs 1", folder, 100, "photos"),
        "train references.json --from default --epochs 1 --out run",
        "captioner.train('references.json', 'run', start_from='default', epochs=1)",
    ),
    Case(
        *("score", captions, 5000, "captions"),
        "score results.json -r references.json",
        "captioner.score('results.json', 'references.json')",
    ),
    Case(
        *("evaluate", folder, 100, "photos"),
        "evaluate references.json",
        "captioner.evaluate('references.json')",
    ),
    Case(
        *("search", folder, 100, "photos"),
        "search photos 'a dog'",
        "captioner.Searcher().search('photos', 'a dog')",
    ),
    Case(
        *("explain -o FILE.png", one_photo, 2, "megapixels"),
        "explain one/0.jpg --text '{text}' -o out.png",
        "captioner.draw_explanation(captioner.explain('one/0.jpg', '{text}'), 'out.png')",
    ),
    Case(
        *("locate", one_photo, 2, "megapixels"),
        "locate one/0.jpg '{text}'",
        "captioner.Locator().locate('one/0.jpg', '{text}')",
    ),
    Case(
        *("align", one_photo, 2, "megapixels"),
        "align one/0.jpg '{text}'",
        "captioner.Aligner().align('one/0.jpg', '{text}')",
    ),
    Case(
        *("caption --model large", folder, 30, "photos"),
        "caption photos --model large -o out.json",
        "captioner.caption_files('photos', output='out.json', models=['large'])",
    ),
    Case(
        *("train --from large --epochs 1", folder, 30, "photos"),
        "train references.json --from large --epochs 1 --out run",
        "captioner.train('references.json', 'run', start_from='large', epochs=1)",
    ),
    Case(
        *("evaluate --model large", folder, 30, "photos"),
        "evaluate references.json --model large",
        "captioner.evaluate('references.json', 'large')",
    ),
    Case(
        *("search --model large", folder, 30, "photos"),
        "search photos 'a dog' --model large",
        "captioner.Searcher('large').search('photos', 'a dog')",
    ),
    Case(
        *("explain --model large", one_photo, 2, "megapixels"),
        "explain one/0.jpg --text '{text}' --model large",
        "captioner.explain('one/0.jpg', '{text}', model='large')",
    ),
    Case(
        *("score --images", folder, 100, "photos"),
        "score results.json --images .",
        "captioner.score('results.json', images='.')",
    ),
]


def measure(case: Case, photos: Sequence[Path], size: int, *, through_python: bool) -> Cost:
    """On fresh input. A call's time leaves out the interpreter's start, but not its imports."""
    blanks = {"size": size, "text": (SENTENCE * max(1, size // case.size)).strip()}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        case.prepare(photos, size)
        if not through_python:
            return run(*CAPTIONER, *shlex.split(case.command.format(**blanks)))
        cost = run("-c", TIMED_CALL.format(case.call.format(**blanks)))
    return cost._replace(seconds=float(cost.output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="JPEG photos; default: made from examples/")
    parser.add_argument("--only", default="", help="the commands whose name starts so")
    asked = parser.parse_args()
    print("| Command | Usual input | Command | Python | Ten times: command | Python |")
    print("|---|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        photos = [path.absolute() for path in photos_to_time(asked.photos, Path(scratch), 400)]
        for case in (case for case in CASES if case.name.startswith(asked.only)):
            measure(case, photos, min(10, case.size), through_python=False)  # builds the graphs
            costs = [
                measure(case, photos, size, through_python=through_python)
                for size in (case.size, 10 * case.size)
                for through_python in (False, True)
            ]
            cells = " | ".join(f"{x.seconds:.1f} s, {x.megabytes:,.0f} MB" for x in costs)
            print(f"| `{case.name}` | {case.size:,} {case.unit} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
