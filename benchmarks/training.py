"""The decoder's training rate, beside the machine's plain matrix-multiply rate."""

import time
from collections.abc import Callable

import numpy as np
import torch

from captioner.models.adaptive import Adaptive
from captioner.models.decoder import DecoderSettings
from captioner.runtime.torch_graphs import mixed_precision
from captioner.runtime.word_losses import word_losses

WORDS_A_CAPTION = 12  # COCO's mean, with the end marker
# A label, the settings, and the captions in a step.
SIZES = [
    (
        "9,487 words, 512 wide, 2,048 channels",
        DecoderSettings(9487, 2048, 2048, 512, 512, 512, 0.5),
        50,
    ),
    ("4,423 words, 256-wide attention", DecoderSettings(4423, 512, 1024, 512, 256, 256, 0.4), 80),
]


def rate(work: Callable[[], object], seconds: float = 3) -> float:
    work()
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        work()
        calls += 1
    return calls / (time.perf_counter() - start)


def captions_a_second(settings: DecoderSettings, batch: int, mixed: bool) -> float:
    decoder = Adaptive(settings)
    optimizer = torch.optim.AdamW(decoder.parameters(), fused=True)
    grid = torch.randn(batch, 49, settings.channels).half()
    pooled = torch.randn(batch, settings.pooled)
    targets = np.random.default_rng(0).integers(settings.words, size=(batch, 1, WORDS_A_CAPTION))

    def step() -> None:
        with mixed_precision("cpu", enabled=mixed):
            losses, _, _ = word_losses(decoder, grid.float(), pooled, targets)
        losses.sum().backward()
        torch.nn.utils.clip_grad_norm_(decoder.parameters(), 10)
        optimizer.step()
        optimizer.zero_grad()

    return batch * rate(step)


def gigaflops(mixed: bool) -> float:
    matrix = torch.randn(2048, 2048)
    with mixed_precision("cpu", enabled=mixed):
        return 2 * len(matrix) ** 3 * rate(lambda: matrix @ matrix, 1) / 1e9


def main() -> None:
    print("| Decoder training | Default precision | float32 |\n|---|---|---|")
    for label, settings, batch in SIZES:
        rates = (f"{captions_a_second(settings, batch, mixed):.0f}" for mixed in (True, False))
        print(f"| {label}, {batch} a step: captions a second | {' | '.join(rates)} |")
    print(f"| Matrix multiply, GFLOPS | {gigaflops(True):.0f} | {gigaflops(False):.0f} |")


if __name__ == "__main__":
    main()
