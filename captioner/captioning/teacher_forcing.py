"""Leads a decoder through given sentences, without torch, and notes what it makes of each word.

Shapes: P pictures, K sentences of a picture, T words, C places of attention.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from captioner.arrays import Floats, to_numpy
from captioner.captioning.describer import Lead
from captioner.data.model_file import ModelFile
from captioner.data.vocabulary import END
from captioner.errors import CaptionerError
from captioner.runtime.decoder import DecoderRunner, DecoderSteps
from captioner.runtime.encoder import Features


class Trace(NamedTuple):
    """One row for each word of a sentence, and a last for its end."""

    log_probs: Floats  # [T + 1]
    attention: Floats  # [T + 1, C], as the word was predicted


class Gaze(NamedTuple):
    maps: Floats  # [T, rows, columns]; each sums to 1
    grounding: Floats | None  # [T]: 1 - beta, if the model has a sentinel


def follow(steps: DecoderSteps, sentences: Sequence[Sequence[Sequence[int]]]) -> list[list[Trace]]:
    """A trace of each of each picture's sentences."""
    # With the longest first, the sentences that go on are always a picture's first few.
    orders = [sorted(range(len(own)), key=lambda k: -len(own[k])) for own in sentences]
    longest = max(len(words) for own in sentences for words in own)
    lengths = np.full((len(sentences), max(map(len, sentences))), -1)  # [P, K]
    words = np.full((*lengths.shape, longest + 2), END)
    for row, (own, order) in enumerate(zip(sentences, orders, strict=True)):
        for column, k in enumerate(order):
            lengths[row, column] = len(own[k])
            words[row, column, 1 : 1 + len(own[k])] = own[k]

    rows, width = np.arange(len(sentences)), 1
    for place in range(longest + 1):
        predicted = steps.step(words[rows, :width, place])  # [P, K, V]
        if not place:
            log_probs = np.zeros((*lengths.shape, longest + 1), np.float32)
            attention = np.zeros((*log_probs.shape, steps.attention.shape[-1]), np.float32)
        columns = np.arange((lengths >= place).sum(1).max())
        cells, sources = (rows[:, None], columns), (np.arange(len(rows))[:, None], columns % width)
        log_probs[*cells, place] = to_numpy(predicted[*sources, words[*cells, place + 1]])
        attention[*cells, place] = to_numpy(steps.attention)[sources]
        kept, width = np.flatnonzero(lengths[rows, 0] > place), (lengths > place).sum(1).max()
        steps.keep(kept, np.tile(sources[1][:width], (len(kept), 1)))
        rows = rows[kept]

    def trace(row: int, column: int) -> Trace:
        end = lengths[row, column] + 1
        return Trace(log_probs[row, column, :end], attention[row, column, :end])

    return [[trace(row, k) for k in np.argsort(order)] for row, order in enumerate(orders)]


def retrace(decoder: DecoderRunner, features: Features, leads: Sequence[Lead]) -> list[Trace]:
    """A trace of one text for each picture, with a row for each of the text's own tokens."""
    steps = decoder.begin(features, np.stack([lead.cue for lead in leads]))
    traces = follow(steps, [[lead.words] for lead in leads])
    return [
        Trace._make(rows[[*lead.places, -1]] for rows in trace)
        for [trace], lead in zip(traces, leads, strict=True)
    ]


def gaze(trace: Trace) -> Gaze:
    """Encoders take square pictures, so a place beyond a square number is the sentinel's."""
    weights = trace.attention[:-1]
    side = int(weights.shape[1] ** 0.5)
    cells = weights[:, : side * side] + 1e-30
    shares = cells.sum(1)
    maps = (cells / shares[:, None]).reshape(-1, side, side)
    return Gaze(maps, shares.clip(max=1) if weights.shape[1] > side * side else None)


def require_attention(model: ModelFile, decoder: DecoderRunner) -> bool:
    """Refuse a model that never looks at the grid; else say whether it has a sentinel."""
    settings = model.header.settings
    grid = np.zeros((1, 4, settings["channels"]), np.float32)
    steps = decoder.begin(Features(grid, np.zeros((1, settings["pooled"]), np.float32)))
    steps.step(np.full((1, 1), END))
    if not steps.attention.shape[-1]:
        raise CaptionerError(
            f"The {model.header.arch} model has no attention: it sees the picture once, whole. "
            "Use an adaptive, spatial, soft or hard model."
        )
    if not settings.get("has_seen_grids", True):
        raise CaptionerError("This model learnt from captions without pictures, so it never looks.")
    return bool(steps.attention.shape[-1] > grid.shape[1])


def upsampling(cells: int, pixels: int) -> Floats:
    """The matrix [pixels, cells] that enlarges one axis of a map smoothly."""
    centres = (np.arange(pixels) + 0.5) * cells / pixels - 0.5
    weights = np.exp(-2 * (centres[:, None] - np.arange(cells)) ** 2)  # a Gaussian of half a cell
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)
