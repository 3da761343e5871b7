"""Retrieval by a decoder's likelihoods, as in Show and Tell."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from captioner.arrays import Floats
from captioner.data.model_file import ModelFile
from captioner.evaluation.split import Split
from captioner.progress import progress
from captioner.runtime.prefix_tree import PrefixTree
from captioner.runtime.torch_decoder import load_decoder
from captioner.runtime.torch_graphs import mixed_precision

# Pictures and captions at a time. On a CPU, a step's tensors should stay in its cache.
_CPU_BLOCK, _GPU_BLOCK = (16, 64), (128, 256)


def likelihood_scores(models: Sequence[ModelFile], split: Split, *, exact: bool) -> Floats:
    """log P(caption | picture) - log P(caption), as [pictures, captions].

    P(caption) is the mean over the pictures. Without it every picture would prefer short captions.
    """
    scores = log_likelihoods(models, split, exact=exact)
    scores -= np.logaddexp.reduce(scores, 0) - math.log(len(scores))
    return scores


@torch.no_grad()
def log_likelihoods(models: Sequence[ModelFile], split: Split, *, exact: bool) -> Floats:
    """[pictures, captions]. Unless `exact`, in bfloat16 where the hardware has that."""
    device, pictures = split.device, range(len(split.examples))
    height, width = _CPU_BLOCK if device == "cpu" else _GPU_BLOCK
    decoders = [load_decoder(model).to(device) for model in models]
    captions = [text for example in split.examples for text in example.captions]
    encoded = [list(map(model.vocabulary.encode, captions)) for model in models]
    order = sorted(range(len(captions)), key=encoded[0].__getitem__)  # like beginnings together
    groups = [order[start : start + width] for start in range(0, len(order), width)]
    forests = [[PrefixTree([own[c] for c in group], device) for own in encoded] for group in groups]

    scores = np.empty((len(pictures), len(captions)), np.float32)
    bar = progress(range(scores.size), label="Ranking", unit="pairs")
    with bar, mixed_precision(device, enabled=not exact):
        for top in pictures[::height]:
            rows = pictures[top : top + height]
            starts = [
                decoder.start(*(torch.tensor(x, device=device) for x in split.features(rows, m)))
                for m, decoder in enumerate(decoders)
            ]
            for group, trees in zip(groups, forests, strict=True):
                members = zip(trees, decoders, starts, strict=True)
                words = torch.stack([tree.log_probs(d, *start) for tree, d, start in members])
                mixed = words.logsumexp(0) - math.log(len(models))  # [pictures, captions, words]
                scores[top : top + height, group] = mixed.sum(-1).cpu().numpy()
                bar.update(len(rows) * len(group))
    return scores
