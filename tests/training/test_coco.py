import json

import pytest
from click.testing import CliRunner

from captioner.cli import cli
from tests.coco_server import SPLIT, TRAIN, VAL
from tests.coco_server import coco_server as coco_server


@pytest.mark.parametrize("options", [[], ["--limit", "20"]])
def test_from_nothing_to_a_scored_model_despite_faults(
    coco_server, recipe_file, encoder_folder, tmp_path, options
):
    del coco_server.files[SPLIT]
    coco_server.drops.update({TRAIN: 2, "coco_karpathy_train.json": 1})
    coco_server.corruptions[VAL] = 1
    coco_server.ignores_range = not options

    arguments = ["train", "coco", "--out", tmp_path / "run", "--recipe", recipe_file, "--json"]
    arguments += ["--encoder-folder", encoder_folder, "--device", "cpu", *options]
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)

    assert result.exit_code == 0, result.stderr
    assert not +coco_server.drops + coco_server.corruptions
    assert (tmp_path / "run/model.safetensors").is_file()
    [system] = json.loads(result.stdout)["test"]["systems"]
    assert system["scores"]["CIDEr"] > 1  # only the colour tells the pictures' captions apart
    assert (coco_server.folder / TRAIN).exists() == (not options)
