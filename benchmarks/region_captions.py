"""Scores each true box's region caption against the phrases that name the box."""

import argparse
from collections import defaultdict
from pathlib import Path

import torch

from captioner import Captioner, RegionCaptioner, Scorer
from captioner.data.annotations.entities import read_phrases
from captioner.evaluation.items import DataSource
from captioner.evaluation.split import load_split
from captioner.runtime.options import RuntimeOptions
from captioner.runtime.torch_matcher import load_matcher


def show_scores(entities: Path, split_name: str, model: str) -> None:
    captioner = RegionCaptioner(model)
    matcher = load_matcher(captioner.model).requires_grad_(False)
    split = load_split(DataSource(entities), [captioner.model], RuntimeOptions(), name=split_name)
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
    parser.add_argument("entities", type=Path, help="a folder in the Flickr30k Entities layout")
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="default", help="an alignment model")
    asked = parser.parse_args()
    show_scores(asked.entities, asked.split, asked.model)
