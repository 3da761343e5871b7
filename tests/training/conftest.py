import pytest

from captioner import train


@pytest.fixture
def run(shapes, recipe_file, encoder_folder, tmp_path):
    """`train` with the tiny data, recipe and encoder, for one epoch unless told otherwise."""

    def run(data=shapes, **options):
        defaults = {"recipe": recipe_file, "encoder_folder": encoder_folder, "device": "cpu"}
        return train(data, **{"out": tmp_path / "run", "epochs": 1} | defaults | options)

    return run
