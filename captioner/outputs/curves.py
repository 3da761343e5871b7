"""A training run's curves."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from captioner.files import atomic_path

_BOOKKEEPING = ("stage", "epoch", "seconds")


def draw_curves(history: Sequence[Mapping[str, float]], target: Path) -> None:
    """One panel for each figure in the rows of metrics.jsonl, and one colour for each stage."""
    names = list(dict.fromkeys(name for row in history for name in row if name not in _BOOKKEEPING))
    epochs = accumulate(row["epoch"] > 0 for row in history)  # a stage's epoch 0 is its start
    points = list(zip(map(int, epochs), history, strict=True))
    figure = Figure(figsize=(3 * len(names), 2.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for stage, rows in groupby(points, lambda point: int(point[1]["stage"])):
            if curve := [(epoch, row[name]) for epoch, row in rows if name in row]:
                axes.plot(*zip(*curve, strict=True), f"C{stage - 1}.-", label=f"stage {stage}")
        axes.set(title=name, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False)
    with atomic_path(target) as partial:
        figure.savefig(partial, format="png", dpi=110)
