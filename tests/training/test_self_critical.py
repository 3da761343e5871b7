import numpy as np
import pytest
import torch
from msgspec.structs import replace

from captioner.runtime.encoder import Features
from captioner.training.captioning.self_critical import SelfCritical
from tests.toys import TINY_RECIPE, metrics

BEGINNER = TINY_RECIPE.replace("= 15", "= 2")
STAGE = """
[[stages]]
objective = "self-critical"
learning_rate = 0.01
reference_weight = 0
patience = 8
"""


@pytest.fixture
def trained(run, tmp_path, monkeypatch):
    """Trains with the given stage settings, and returns the result and the stage's objective."""
    made, begin = [], SelfCritical.__init__

    def remember(self, *arguments):
        begin(self, *arguments)
        made.append(self)

    def trained(settings, dropout=0):
        first = BEGINNER.replace("dropout = 0", f"dropout = {dropout}")
        (recipe := tmp_path / "two.toml").write_text(first + STAGE + settings)
        return run(recipe=recipe, epochs=None), made[-1]

    monkeypatch.setattr(SelfCritical, "__init__", remember)
    return trained


@pytest.mark.parametrize("settings", ["", "drawn_references = 2\ncell_dropout = 0.4"])
def test_the_reward_rises(trained, settings):
    result, _ = trained(f"epochs = 8\n{settings}")
    rewards = [row["reward"] for row in metrics(result) if "reward" in row]
    assert rewards[-1] > 1.2 * rewards[0]


def test_references_are_drawn_for_the_clear_picture_by_the_stages_first_model(trained, monkeypatch):
    calls, draw = [], SelfCritical._drawn_references

    def watch(self, features, seeds):
        calls.append((features, seeds, draw(self, features, seeds)))
        return calls[-1][-1]

    monkeypatch.setattr(SelfCritical, "_drawn_references", watch)
    _, objective = trained("epochs = 3\ndrawn_references = 3\ncell_dropout = 0.7")
    features, seeds, first = calls[0]
    assert features[0].shape[1] == objective.inputs(objective.corpus.val)[0].shape[1]
    assert {len(references) for references in first} == {3}
    before = draw(objective, features, seeds)
    for weight in objective.network.parameters():
        weight.data.zero_()
    assert draw(objective, features, seeds) == before


def test_a_drawn_reference_counts_as_a_real_one(trained, monkeypatch):
    _, objective = trained("epochs = 1\ndrawn_references = 2")
    examples, seeds = np.arange(8), list(range(8))
    captions = [objective.items[example].captions for example in examples]
    real = [[[*text.lower()[:-1].split(), "<end of sentence>"] for text in x] for x in captions]
    monkeypatch.setattr(objective, "_drawn_references", lambda *_: real)
    doubled, _ = objective(examples, seeds)
    objective.stage = replace(objective.stage, drawn_references=0)
    plain, _ = objective(examples, seeds)
    assert plain != 0
    torch.testing.assert_close(doubled, 2 * plain)


@pytest.mark.parametrize("keep", [False, True])
def test_dropout_changes_the_loss_if_kept_but_never_the_captions(trained, keep):
    _, objective = trained(f"epochs = 1\nkeep_dropout = {str(keep).lower()}", dropout=0.5)
    steps = [objective.train()(np.arange(8), list(range(8))) for _ in range(2)]
    (loss, figures), (other_loss, other_figures) = steps
    assert figures == other_figures
    assert bool(loss != other_loss) == keep


def test_cell_dropout_keeps_each_picture_its_own_cells_and_the_last(trained):
    _, objective = trained("epochs = 1\ncell_dropout = 0.5")
    whole = Features(torch.arange(3 * 9.0).view(3, 9, 1), torch.zeros(3, 2))
    grid, _ = objective.obscured(whole, [1, 2, 3])
    cells = (grid - whole.grid[:, :1])[..., 0].int().tolist()
    for kept in cells:
        assert kept[-1] == 8
        assert len(set(kept) & set(range(9))) == len(kept) == 5
    assert len({frozenset(kept) for kept in cells}) > 1
