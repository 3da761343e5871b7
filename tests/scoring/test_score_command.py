import json

import pytest
from click.testing import CliRunner

from captioner.cli import cli

REFERENCES = {
    1: ["A red bus drives down the street.", "The bus is on a road."],
    2: ["Two cats sleep on a sofa.", "Cats lying on a couch."],
    3: ["A man rides a horse.", "A person on horseback in a field."],
}


@pytest.fixture
def score(tmp_path, monkeypatch):
    """Runs the command in a folder that holds references.json, good.json and poor.json."""
    monkeypatch.chdir(tmp_path)
    rows = [{"image_id": id, "caption": text} for id in REFERENCES for text in REFERENCES[id]]
    images = [{"id": id, "file_name": f"photo{id}.jpg"} for id in REFERENCES]
    poor = [{"image_id": id, "caption": "A cat on a bus"} for id in REFERENCES]
    files = {"references": {"images": images, "annotations": rows}, "good": rows[::2], "poor": poor}
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return lambda *words: CliRunner().invoke(cli, ["score", *words, "-r", "references.json"])


def test_json_has_pycocoevalcaps_keys(score):
    result = score("good.json", "poor.json", "--json", "--metrics", "bleu,rouge")
    good, poor = json.loads(result.stdout)["systems"]
    assert (good["name"], poor["name"]) == ("good", "poor")
    keys = ["Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "ROUGE_L"]
    assert good["scores"] == pytest.approx(dict.fromkeys(keys, 1))
    assert poor["scores"]["Bleu_1"] < 0.6


def test_a_missing_result_needs_subset(score, tmp_path):
    (tmp_path / "one.json").write_text('[{"image_id": "2", "caption": "Two cats."}]')
    refused = score("one.json", "--metrics", "bleu")
    assert refused.exit_code == 1
    assert "--subset" in refused.stderr
    scored = score("one.json", "--metrics", "bleu", "--subset")
    assert scored.exit_code == 0
    assert "1 of 3" in scored.stderr
