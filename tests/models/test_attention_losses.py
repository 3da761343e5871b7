from itertools import product

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

from captioner.models import show_attend_tell
from captioner.models.decoder import Reading
from captioner.runtime.word_losses import pad, word_losses
from tests.toys import random_decoder, random_features

CELLS, STEPS = 4, 3
GRID, POOLED = map(torch.tensor, random_features(1))
TARGETS = pad([[3, 2]], 9)  # two words and the end
PATHS = torch.tensor(list(product(range(CELLS), repeat=STEPS)))


@pytest.fixture
def hard():
    """With these weights the estimate is that of the expected loss itself."""
    decoder = random_decoder("hard").requires_grad_(True).train()
    decoder.drawing_share, decoder.entropy_weight, decoder.reinforce_weight = 1, 0, STEPS
    decoder.baseline_decay = 1
    return decoder


def gradient(decoder, loss):
    parts = torch.autograd.grad(loss, list(decoder.parameters()), retain_graph=True)
    return torch.cat([part.flatten() for part in parts])


def every_path(decoder, monkeypatch):
    """One sentence for each way to draw the cells: their chances, and `word_losses`."""
    draws = iter(one_hot(PATHS.T[:, None], CELLS).float())
    with monkeypatch.context() as patch:
        patch.setattr(show_attend_tell, "draw_cell", lambda alpha: next(draws))
        targets = np.tile(TARGETS, (1, len(PATHS), 1))
        losses, is_word, reading = word_losses(decoder, GRID, POOLED, targets)
    chances = reading.attention[0].gather(2, PATHS[..., None]).flatten(1).prod(1)
    assert chances.sum().item() == pytest.approx(1)
    return chances, losses, is_word, reading


@pytest.mark.parametrize("baseline", [0, 5])
def test_the_mean_estimate_over_all_draws_is_the_exact_gradient(hard, monkeypatch, baseline):
    hard.baseline.fill_(baseline)
    chances, losses, is_word, reading = every_path(hard, monkeypatch)
    exact = gradient(hard, chances @ losses[0].sum(1))

    def estimate(path):
        own = Reading(None, reading.attention[:, [path]], (), reading.choices[:, [path]])
        extra = hard.attention_loss(own, losses[:, [path]], is_word[:, [path]])
        return losses[0, path].sum() + extra

    mean = chances.detach() @ torch.stack([estimate(path) for path in range(len(PATHS))])
    torch.testing.assert_close(gradient(hard, mean), exact, atol=1e-4, rtol=1e-4)
    without_reinforce = gradient(hard, chances.detach() @ losses[0].sum(1))
    assert (without_reinforce - exact).norm() > 0.1 * exact.norm()


def test_real_draws_come_close_to_the_exact_gradient(hard, monkeypatch):
    chances, losses, _, _ = every_path(hard, monkeypatch)
    expected_loss = chances @ losses[0].sum(1)
    exact = gradient(hard, expected_loss)
    hard.baseline.fill_(expected_loss.item() / STEPS)
    losses, is_word, reading = word_losses(hard, GRID, POOLED, np.tile(TARGETS, (1, 30_000, 1)))
    loss = losses.sum() + hard.attention_loss(reading, losses, is_word)
    assert (gradient(hard, loss / 30_000) - exact).norm() < 0.03 * exact.norm()


def test_half_the_sentences_draw_and_only_they_move_the_baseline():
    decoder = random_decoder("hard").train()
    losses, is_word, reading = word_losses(decoder, GRID, POOLED, np.tile(TARGETS, (1, 2000, 1)))
    drew = reading.choices.sum((2, 3)) == STEPS
    assert drew.float().mean().item() == pytest.approx(0.5, abs=0.05)
    decoder.attention_loss(reading, losses, is_word)
    assert decoder.baseline.item() == pytest.approx(0.1 * losses[drew].mean().item())


def test_entropy_is_rewarded_until_the_sentence_ends():
    even = torch.full((1, 1, 3, 4), 0.25)
    reading, is_word = Reading(None, even, (), 0 * even), torch.tensor([[[True, True, False]]])
    loss = random_decoder("hard").attention_loss(reading, torch.ones(1, 1, 3), is_word)
    assert loss.item() == pytest.approx(-0.002 * 2 * np.log(4))


@pytest.mark.parametrize(("looks", "squares"), [([0, 1, 0], 0), ([0, 0, 1], 2)])
def test_the_doubly_stochastic_penalty_ignores_steps_after_the_end(looks, squares):
    decoder, is_word = random_decoder("soft"), torch.tensor([[[True, True, False]]])
    reading = Reading(None, one_hot(torch.tensor([[looks]])).float(), ())
    loss = decoder.attention_loss(reading, torch.zeros(1, 1, 3), is_word)
    assert loss.item() == pytest.approx(decoder.coverage_weight * squares)
