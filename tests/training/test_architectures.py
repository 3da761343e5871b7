import numpy as np
import pytest
from msgspec.structs import replace

from captioner import CaptionOptions, train
from captioner.captioning.ensemble import EnsembleSteps, translation
from captioner.captioning.writer import Writer
from captioner.data.model_file import ModelFile
from captioner.evaluation.items import DataSource
from captioner.evaluation.split import load_split
from captioner.models.architectures import DECODERS
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.options import RuntimeOptions
from captioner.runtime.torch_decoder import load_decoder
from captioner.training.recipe import load_recipe
from captioner.training.stages import SelfCriticalStage
from tests.toys import COLOURS

OTHERS = [arch for arch in DECODERS if arch != "adaptive"]


@pytest.mark.parametrize("arch", OTHERS)
def test_each_architecture_has_a_recipe(arch):
    assert load_recipe(arch).arch == arch


@pytest.mark.parametrize("arch", OTHERS)
def test_each_architecture_learns_is_tuned_and_joins_an_ensemble(
    arch, shapes, recipe_file, encoder_folder, tiny_run, tmp_path
):
    recipe, where = load_recipe(recipe_file), {"encoder_folder": encoder_folder, "device": "cpu"}
    first = train(shapes, tmp_path / "first", arch=arch, recipe=recipe, epochs=10, **where)
    reward = replace(recipe, stages=(SelfCriticalStage(epochs=1),))
    tuned = train(shapes, tmp_path / "tuned", start_from=first.model, recipe=reward, **where)
    assert '"reward"' in tuned.model.with_name("metrics.jsonl").read_text()
    models = [ModelFile.load(run.model) for run in (tuned, tiny_run)]
    assert models[0].header.arch == arch

    split = load_split(DataSource(shapes), models, RuntimeOptions(**where), name="val")
    runners = [DecoderRunner.of_module(load_decoder(model), "cpu") for model in models]
    numbers = [translation(models[0].vocabulary, model.vocabulary) for model in models]

    def write(members, **options):
        steps = [runner.begin(split.features(np.arange(4))) for runner in runners[:members]]
        writer = Writer(models[0], CaptionOptions(plain=True, **options))
        written = writer.write(
            EnsembleSteps(steps, numbers[:members]), [x.key for x in split.examples]
        )
        return [[writer.words(sentence).lower() for sentence in own] for own in written]

    for members in (1, 2):
        assert tuple(best.split()[1] for [best] in write(members)) == COLOURS
    assert [len(set(own)) for own in write(1, n_best=3)] == [3] * 4
    for own in write(1, sample=True, n_best=3, beginning="a blue", banned=("paper",)):
        assert all(text.startswith("a blue ") and "paper" not in text for text in own)
