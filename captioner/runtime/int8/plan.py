"""Chooses each channel's factor and each activation's range, so that rounding does the least harm.

Harm is the squared change in the encoder's features, to first order: an error counts by the squared
gradient at its place. A narrow range clips the peaks, a wide one has coarse steps, and factors that
suit the activations make the next layer's weights uneven. One descent weighs all three.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from captioner.runtime.int8.rewrite import TOP_LEVEL, Calibration, Layer

_QUIET_CHANNEL = 0.3  # other photos may take any channel to this share of the median peak
_STEPS, _RATE = 400, 0.3


class Survey(NamedTuple):
    """What some photos show of one activation. Each is [photos, channels]."""

    variance: Tensor
    sensitivity: Tensor  # the sum of squared gradients, but for zeros, which are rounded exactly
    high: Tensor
    low: Tensor  # negated, so that both peaks are positive
    at_high: Tensor  # the squared gradient at that peak, plus the channel's mean one
    at_low: Tensor

    @staticmethod
    def of(values: Tensor, gradient: Tensor) -> "Survey":
        """From two [photos, channels, height, width]."""
        values, squares = values.flatten(2), gradient.flatten(2).square()
        (high, top), (low, bottom) = values.max(2, keepdim=True), values.min(2, keepdim=True)
        at_peaks = (squares.gather(2, place)[..., 0] + squares.mean(2) for place in (top, bottom))
        sensitivity = (squares * (values != 0)).sum(2)
        return Survey(values.var(2), sensitivity, high[..., 0], -low[..., 0], *at_peaks)


def plan_rounding(
    layers: Sequence[Layer], weights: Mapping[str, Tensor], surveys: Mapping[str, Survey]
) -> Calibration:
    """The `.reads`, `.writes` and `.levels`. `surveys` are by the graph's names for activations."""
    family = _families(layers)
    rounded = {x.name: x.node.output[0] for x in layers if x.rounds_output}
    surveys = {name: _with_quiet_channels_raised(survey) for name, survey in surveys.items()}
    # Logarithms of the factors [channels], and of the ranges above and below zero [2].
    factors = {family[x]: torch.zeros(surveys[x].high.shape[1]) for x in rounded.values()}
    ranges = {
        x: torch.stack([surveys[x].high.max(), surveys[x].low.max()]).clamp(min=1e-9).log()
        for x in rounded.values()
    }
    convolutions = [x for x in layers if x.node.op_type == "Conv"]
    widest = {x.node.output[0]: weights[x.node.input[1]].abs().amax((2, 3)) for x in convolutions}

    def harm() -> Tensor:
        scales = {x: factors[name].exp() for x, name in family.items() if name in factors}
        total = sum(_activation_harm(surveys[x], scales[x], ranges[x].exp()) for x in ranges)
        for layer in (x for x in convolutions if x.rounds_weights):
            (source, weight, _), [output] = layer.node.input, layer.node.output
            steps = (widest[output] * scales[source]).amax(1) / TOP_LEVEL  # [out]
            energy = (surveys[source].variance.mean(0) / scales[source] ** 2).sum()
            energy = energy * weights[weight][0, 0].numel()
            total += energy * surveys[output].sensitivity.mean(0) @ steps**2 / 12
        return torch.as_tensor(total)

    unknowns = [x.requires_grad_() for x in (*factors.values(), *ranges.values())]
    optimizer = torch.optim.Adam(unknowns, _RATE, betas=(0.8, 0.9))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, _STEPS)
    for _ in range(_STEPS):
        optimizer.zero_grad()
        with torch.enable_grad():
            harm().log().backward()
        optimizer.step()
        schedule.step()

    found = {name: factor.detach().exp() for name, factor in factors.items()}
    found["pixels"] = torch.ones(3)
    plan = {"grid.reads": found[family[layers[-1].node.output[0]]]}
    for layer in convolutions:
        plan[f"{layer.name}.reads"] = found[family[layer.node.input[0]]]
        plan[f"{layer.name}.writes"] = found[family[layer.node.output[0]]]
    for name, activation in rounded.items():
        above, below = ranges[activation].detach().exp()
        step = (above + below) / 255
        plan[f"{name}.levels"] = torch.stack([step, (below / step).round()])
    return {name: value.numpy() for name, value in plan.items()}


def _families(layers: Sequence[Layer]) -> dict[str, str]:
    """Activations joined by anything but a convolution have to share their channels' factors."""
    family = {layers[0].node.input[0]: "pixels"}
    for layer in layers:
        node = layer.node
        family[node.output[0]] = layer.name if node.op_type == "Conv" else family[node.input[0]]
        if node.op_type == "Add":
            joined = family[node.input[1]]
            family = {x: family[node.input[0]] if f == joined else f for x, f in family.items()}
    return family


def _with_quiet_channels_raised(survey: Survey) -> Survey:
    """Adds a photo that excites every channel a little."""
    typical = Survey._make(values.mean(0) for values in survey)
    extra = typical._replace(
        high=(_QUIET_CHANNEL * survey.high.amax(0).median()).expand_as(typical.high),
        low=(_QUIET_CHANNEL * survey.low.amax(0).median()).expand_as(typical.low),
        at_high=typical.at_high + typical.at_high.median(),
        at_low=typical.at_low + typical.at_low.median(),
        sensitivity=typical.sensitivity + typical.sensitivity.median(),
    )
    return Survey._make(torch.cat([x, row[None]]) for x, row in zip(survey, extra, strict=True))


def _activation_harm(survey: Survey, factors: Tensor, reach: Tensor) -> Tensor:
    """For a mean photo, from the channels' `factors` and the `reach` [2] above and below zero."""
    steps = factors * reach.sum() / 255
    clipping = (
        survey.at_high * (survey.high - factors * reach[0]).relu() ** 2
        + survey.at_low * (survey.low - factors * reach[1]).relu() ** 2
    )
    return survey.sensitivity.mean(0) @ steps**2 / 12 + clipping.mean(0).sum()
