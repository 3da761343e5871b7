"""Times a whole `captioner score` process beside pycocoevalcap, on the same captions."""

import argparse
import json
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.meter import CAPTIONER, run
from captioner.data.annotations import read_annotations
from tests.scoring.oracle import captions_of_a_picture


def caption_sets(annotations: Path | None, size: int) -> list[list[str]]:
    """Five captions a picture: the first is the candidate. A short file is gone through again."""
    if annotations is None:
        rng = random.Random(0)
        return [captions_of_a_picture(rng, 5) for _ in range(size)]
    sets = [list(x.captions[:5]) for x in read_annotations(annotations) if len(x.captions) > 1]
    return [sets[at % len(sets)] for at in range(size)]


def ours(sets: list[list[str]], folder: Path, runs: int) -> tuple[float, float, dict[str, float]]:
    """The median run."""
    results, references = folder / "results.json", folder / "references.json"
    results.write_text(json.dumps([{"image_id": i, "caption": x[0]} for i, x in enumerate(sets)]))
    rows = [{"image_id": i, "caption": text} for i, x in enumerate(sets) for text in x[1:]]
    references.write_text(json.dumps({"annotations": rows}))
    command = (*CAPTIONER, "score", results, "-r", references, "--json")
    cost = sorted((run(*command) for _ in range(runs)), key=lambda x: x.cpu_seconds)[runs // 2]
    return cost.cpu_seconds, cost.megabytes, json.loads(cost.output)["systems"][0]["scores"]


def theirs(sets: list[list[str]]) -> tuple[float, float, dict[str, float]]:
    given = json.dumps([[x[1:] for x in sets], [x[0] for x in sets]])
    cost = run("-m", "tests.scoring.oracle", "-", given=given)
    return cost.cpu_seconds, cost.megabytes, json.loads(cost.output.splitlines()[-1])["scores"]


def reading(folder: Path) -> None:
    """600,000 captions, as many as COCO has, in three formats."""
    rows = [(at // 5, f"A dog runs over field number {at}.") for at in range(600_000)]
    images = [{"id": at, "file_name": f"{at}.jpg"} for at in range(120_000)]
    annotations = [{"image_id": at, "caption": text} for at, text in rows]
    files = {
        "coco.json": json.dumps({"images": images, "annotations": annotations}),
        "lines.jsonl": "\n".join(map(json.dumps, annotations)),
        "table.csv": "image,caption\n" + "".join(f"{at}.jpg,{text}\n" for at, text in rows),
    }
    print("\n| Reading 600,000 captions | CPU s |\n|---|---|")
    for name, text in files.items():
        (folder / name).write_text(text)
        start = time.process_time()
        read_annotations(folder / name)
        print(f"| {name} | {time.process_time() - start:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--annotations", type=Path, help="real captions; default: generated ones")
    annotations = parser.parse_args().annotations
    if sys.platform == "win32":
        raise SystemExit("This benchmark measures with wait4, which Windows lacks.")
    print("| Scorer | Pictures | CPU s | Peak MB | Against pycocoevalcap |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder, sets = Path(name), caption_sets(annotations, 5000)
        ours(sets[:100], folder, runs=1)  # builds METEOR's index if it is not there
        seconds, peak, scores = ours(sets, folder, runs=3)
        comparison = "needs Java"
        if shutil.which("java"):
            their_seconds, their_peak, expected = theirs(sets)
            print(f"| pycocoevalcap | 5,000 | {their_seconds:.2f} | {their_peak:.0f} | |")
            gap = max(abs(scores[key] - expected[key]) for key in expected)
            comparison = f"{their_seconds / seconds:.1f} times as fast, within {gap:.0e}"
        print(f"| captioner | 5,000 | {seconds:.2f} | {peak:.0f} | {comparison} |", flush=True)
        seconds, peak, _ = ours(caption_sets(annotations, 50_000), folder, runs=1)
        print(f"| captioner | 50,000 | {seconds:.2f} | {peak:.0f} | |")
        reading(folder)


if __name__ == "__main__":
    main()
