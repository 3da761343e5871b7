"""Times search and locate as whole processes or, with --entities, scores region captions."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from captioner.data.folders import find_pictures

CAPTIONER = [sys.executable, "-m", "captioner"]


def seconds(command, repeats=1):
    """The best wall time and the best CPU time, which a busy machine disturbs less."""
    times = []
    for _ in range(repeats):
        start, before = time.perf_counter(), os.times()
        subprocess.run(command, check=True, capture_output=True)
        after = os.times()
        times.append((time.perf_counter() - start, sum(after[2:4]) - sum(before[2:4])))
    return [min(column) for column in zip(*times, strict=True)]


def speed(photos, count, large, work):
    from PIL import Image

    # Bytes after a picture's end make its content new to the index, whatever ran before.
    sources, fresh, crowd = find_pictures([photos]), work / "fresh", work / "crowd"
    fresh.mkdir()
    for number in range(count):
        source = sources[number % len(sources)]
        (fresh / f"{number}{source.suffix}").write_bytes(source.read_bytes() + os.urandom(8))
    # Copies are encoded once, and cost a query as much as any other picture.
    Image.open(sources[0]).convert("RGB").resize((32, 32)).save(work / "small.jpg")
    for number in range(large):
        (folder := crowd / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(work / "small.jpg", folder / f"IMG_{number:06}.jpg")

    query = [*CAPTIONER, "search", crowd, "a dog on a beach"]
    locate = [*CAPTIONER, "locate", sources[0], "a person"]
    align = [*CAPTIONER, "align", sources[0], "a person stands by a tree"]
    for command in (query, locate, align, [*CAPTIONER, "caption", sources[0]]):
        seconds(command)
    print("| Process | Seconds | CPU seconds |\n|---|---|---|")
    for name, command, repeats in [
        ("`import torch`", [sys.executable, "-c", "import torch"], 3),
        (f"`search`, {large:,} indexed pictures", query, 3),
        ("`locate`", locate, 3),
        ("`align`", align, 3),
        (f"`search`, indexing {count:,} pictures", [*CAPTIONER, "search", fresh, "a dog"], 1),
        (f"`caption`, the same {count:,}", [*CAPTIONER, "caption", fresh], 1),
    ]:
        print("| {} | {:.2f} | {:.2f} |".format(name, *seconds(command, repeats)), flush=True)


def region_captions(entities, split_name, model):
    """Each true box is scored against the phrases that name it."""
    import torch

    from captioner import Captioner, Scorer
    from captioner.captioning.regions import RegionCaptioner
    from captioner.data.annotations.entities import read_phrases
    from captioner.evaluation.split import Source, load_split
    from captioner.runtime.options import RuntimeOptions
    from captioner.runtime.torch_matcher import load_matcher

    captioner = RegionCaptioner(model)
    matcher = load_matcher(captioner.model).requires_grad_(False)
    split = load_split(Source(entities), [captioner.model], RuntimeOptions(), name=split_name)
    sentences = Captioner().caption_all(example.picture for example in split.examples)
    references, systems = [], defaultdict(list)
    for row, (example, sentence) in enumerate(zip(split.examples, sentences, strict=True)):
        phrases = defaultdict(list)
        for phrase in read_phrases(entities, example.name):
            phrases[phrase.box].append(phrase.text)
        boxes = torch.tensor([[(0.0, 0.0, 1.0, 1.0), *phrases]])
        _, [regions] = matcher.see(*map(torch.from_numpy, split.features([row])), boxes)
        whole, *parts = (text for text, _ in captioner.describe(regions.numpy()))
        references += phrases.values()
        systems["Region caption of the true box"] += parts
        systems["Region caption of the whole-picture box"] += [whole] * len(parts)
        systems["The whole picture's caption"] += [sentence.text] * len(parts)
    scorer = Scorer(references, ["Bleu_1", "ROUGE_L", "CIDEr"])
    print(f"| {len(references):,} boxes | BLEU-1 | ROUGE-L | CIDEr-D |\n|---|---|---|---|")
    for name, captions in systems.items():
        print(
            "| {} | {:.3f} | {:.3f} | {:.3f} |".format(
                name, *scorer.score(captions).scores.values()
            )
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", default="examples")
    parser.add_argument("--count", type=int, default=1000, help="pictures to index and to caption")
    parser.add_argument("--large", type=int, default=100_000, help="pictures to search")
    parser.add_argument("--entities", type=Path, help="a folder in the Flickr30k Entities layout")
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="default", help="an alignment model")
    options = parser.parse_args()
    if options.entities:
        region_captions(options.entities, options.split, options.model)
    else:
        with tempfile.TemporaryDirectory() as folder:
            speed(options.photos, options.count, options.large, Path(folder))
