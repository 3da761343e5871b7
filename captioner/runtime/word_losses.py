"""A decoder's likelihood of given sentences. Shapes are named in models/decoder.py."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from captioner.arrays import Ints
from captioner.data.vocabulary import END
from captioner.models.decoder import Decoder, Reading

PADDING = -1


def pad(sentences: Sequence[Sequence[int]], max_length: int) -> Ints:
    """The words to predict, [sentences, T]. A sentence that is cut gets no end marker."""
    targets = np.full((len(sentences), 1 + min(max_length, max(map(len, sentences)))), PADDING)
    for row, words in zip(targets, sentences, strict=True):
        kept = [*words, END] if len(words) <= max_length else words[:max_length]
        row[: len(kept)] = kept
    return targets


def word_losses(
    decoder: Decoder, grid: Tensor, pooled: Tensor, targets: Ints, label_smoothing: float = 0.0
) -> tuple[Tensor, Tensor, Reading]:
    """For `targets` [P, K, T]: each word's loss, whether it is a word, and the reading."""
    longest = (targets != PADDING).sum(-1).max()
    wanted = torch.tensor(targets[..., :longest], device=pooled.device)
    is_word = wanted != PADDING
    reading = decoder(
        grid, pooled, functional.pad(wanted[..., :-1].clamp(min=0), (1, 0), value=END)
    )
    logits = decoder.logits(reading.output[is_word])  # [words, V], so that padding costs nothing
    # A gradient can bear the logits' own precision, which is faster. A reported loss cannot.
    log_probs = (logits if logits.requires_grad else logits.float()).log_softmax(-1)
    losses = -log_probs.gather(1, wanted[is_word][:, None])[:, 0].float()
    if label_smoothing:
        losses = losses.lerp(-log_probs.mean(1).float(), label_smoothing)
    return losses.new_zeros(wanted.shape).masked_scatter(is_word, losses), is_word, reading
