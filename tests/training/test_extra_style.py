import torch

from captioner import train
from captioner.data.model_file import ModelFile
from captioner.data.vocabulary import END
from captioner.runtime.torch_decoder import load_decoder
from tests.toys import TINY_RECIPE, metrics

RECIPE = """
[model]
concepts = true
hidden = 32
embedding = 16
attention = 8
dropout = 0
word_vectors = "random"
field = "all"

[text]
as_written = false

[[stages]]
epochs = 8
learning_rate = 0.003
extra_epochs = 0

[[stages]]
objective = "extra-style"
epochs = 6
learning_rate = 0.02
"""


def first_word_logits(model, flag):
    decoder, settings = load_decoder(model), model.header.settings
    pooled = torch.zeros(1, settings["pooled"] + settings["cue"])
    pooled[0, -1] = flag
    with torch.no_grad():
        reading = decoder(torch.zeros(1, 4, settings["channels"]), pooled, torch.tensor([[[END]]]))
        return decoder.logits(reading.output).flatten()


def test_an_extra_style_is_learnt_and_leaves_the_first_as_it_was(shapes, tmp_path):
    (recipe := tmp_path / "a.toml").write_text(RECIPE)
    rows = (f"{shapes.parent / f'{number}.png'}\tpaper\n" for number in range(24))
    (extra := tmp_path / "extra.tsv").write_text("file_name\tcaption\n" + "".join(rows))
    result = train(shapes, tmp_path / "run", recipe=recipe, extra=extra)
    stages = tmp_path / "run" / "stages"
    before, after = (ModelFile.load(stages / f"{x}-best.safetensors") for x in (1, 2))
    assert torch.equal(first_word_logits(after, 0), first_word_logits(before, 0))
    assert not torch.equal(first_word_logits(after, 3), first_word_logits(before, 3))
    losses = [row["val_loss"] for row in metrics(result) if row["stage"] == 2]
    assert min(losses) < losses[0] / 2
    assert after.part("extra_style")["rarity"].shape == (len(after.header.concepts),)


def test_without_an_extra_set_the_stage_is_skipped(run, tmp_path):
    (recipe := tmp_path / "a.toml").write_text(
        f'{TINY_RECIPE}[[stages]]\nobjective = "extra-style"'
    )
    assert not ModelFile.load(run(recipe=recipe, epochs=4).model).part("extra_style")
