import csv
import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import captioner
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


def test_saved_frequencies_give_one_picture_its_score_in_the_whole_set(score, tmp_path):
    options = ["--metrics", "cider", "--json"]
    for _ in range(2):  # its own files may be replaced
        saving = ("--save-frequencies", "df", "--per-image", "each.jsonl")
        assert score("poor.json", *options, *saving).exit_code == 0
    rows = [json.loads(line) for line in (tmp_path / "each.jsonl").read_text().splitlines()]
    assert rows[0]["CIDEr"] < rows[1]["CIDEr"] < rows[2]["CIDEr"]
    one = [{key: rows[2][key] for key in ("file_name", "caption")}]
    (tmp_path / "one.json").write_text(json.dumps(one))
    report = json.loads(score("one.json", *options, "--subset", "--frequencies", "df").stdout)
    assert report["systems"][0]["scores"]["CIDEr"] == pytest.approx(rows[2]["CIDEr"])
    assert "|df:3-" in report["signature"]


def test_a_caption_is_no_formula_in_the_per_picture_table(score, tmp_path):
    (tmp_path / "one.json").write_text('[{"image_id": 2, "caption": "=1+1, \\"cats\\""}]')
    for _ in range(2):  # its own file may be replaced
        result = score("one.json", "--subset", "--metrics", "rouge", "--per-image", "each.csv")
        assert result.exit_code == 0
    with (tmp_path / "each.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["caption"], row["reference_2"]) == ('\'=1+1, "cats"', REFERENCES[2][1])


@pytest.mark.parametrize("option", ["--per-image", "--save-frequencies", "--frequencies"])
def test_another_file_is_refused_and_kept(score, tmp_path, option):
    before = (tmp_path / "good.json").read_text()
    result = score("good.json", option, "good.json")
    assert result.exit_code != 0
    assert "is not a file of" in result.stderr
    assert (tmp_path / "good.json").read_text() == before


@pytest.mark.parametrize("caption", ["null", "7", '"\\ud800"'])
def test_a_caption_that_is_not_text_is_named(score, tmp_path, caption):
    (tmp_path / "bad.json").write_text(f'[{{"image_id": 3, "caption": {caption}}}]')
    result = score("bad.json", "--subset", "--metrics", "bleu")
    assert result.exit_code == 1
    assert "bad" in result.stderr
    assert "3" in result.stderr


def test_two_plain_lists(tmp_path):
    (tmp_path / "ours.txt").write_text("a dog\n\ntwo cats\n")
    (tmp_path / "theirs.txt").write_text("A dog.\nA bus.\nTwo cats.\n")
    report = captioner.score(tmp_path / "ours.txt", tmp_path / "theirs.txt", metrics="rouge")
    assert report.systems[0].scores == pytest.approx({"ROUGE_L": 2 / 3})


def test_it_needs_neither_java_nor_torch(score):
    program = (
        "import sys, captioner\n"
        "print(captioner.score('good.json', 'references.json').systems[0].scores['METEOR'])\n"
        "assert not {'torch', 'nltk'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"PATH": ""}, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == 1


def test_output_is_utf_8_whatever_the_pipes_encoding(tmp_path):
    (path := tmp_path / "猫.txt").write_text("a cat\n")
    command = [sys.executable, "-m", "captioner", "score", path, "-r", path, "--metrics", "bleu"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert "猫" in done.stdout.decode()
