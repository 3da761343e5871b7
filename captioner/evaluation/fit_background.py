"""Makes the background of Fit and RefFit from a data set's training photos and captions."""

import argparse
from pathlib import Path

import numpy as np

from captioner.data.datasets import load_dataset
from captioner.data.tokenizer import tokenize
from captioner.errors import CaptionerError
from captioner.features.joint import FIT_ENCODERS, JointSpace
from captioner.files import AnyPath
from captioner.runtime.options import RuntimeOptions
from captioner.scoring.fit import Background, Centre, Consensus

_CAPTIONS = 5
_PHOTOS_FOR_WORDS, _PHOTOS_FOR_VECTORS = 5000, 500


def make_background(data: AnyPath) -> Background:
    """From the first training photos that have five captions."""
    examples = load_dataset(data, split="train")
    examples = [x for x in examples if x.picture and len(x.captions) >= _CAPTIONS]
    if len(examples) < 2:
        raise CaptionerError(f"{data} has too few training photos with {_CAPTIONS} captions.")
    words = [list(map(tokenize, x.captions[:_CAPTIONS])) for x in examples[:_PHOTOS_FOR_WORDS]]
    sample, centres = examples[:_PHOTOS_FOR_VECTORS], {}
    for name, entry in FIT_ENCODERS.items():
        space = JointSpace(name, RuntimeOptions("cpu"), len(sample))
        pictures = space.readable([x.picture for x in sample if x.picture])
        captions = np.concatenate(list(space.captions([x.captions[0] for x in sample])))
        centres[entry.name] = Centre.of(np.stack(pictures), captions)
    return Background(centres, Consensus.of(words))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="an annotation file with a training split")
    parser.add_argument("output", type=Path)
    asked = parser.parse_args()
    make_background(asked.data).save(asked.output)
