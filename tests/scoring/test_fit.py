"""The formula on made-up vectors, then the commands with CLIP on the example photos."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import captioner
from captioner.cli import cli
from captioner.data.annotations import Entry
from captioner.data.encoders import CLIP, CatalogueEntry
from captioner.features.joint import FIT_ENCODERS, JointSpace
from captioner.scoring.fit import Background, Centre, Consensus, Fit
from captioner.scoring.report import score_captions, score_fit
from tests.toys import EXAMPLES

RIGHT = {
    "cat.jpg": "A tabby cat with green eyes.",
    "coffee.jpg": "A cup of coffee on a saucer.",
    "rocket.jpg": "A rocket on its launch pad.",
}
WRONG = dict(zip(RIGHT, np.roll(list(RIGHT.values()), 1).tolist(), strict=True))
REFERENCES = {
    "cat.jpg": ["A close view of a cat.", "A cat with green eyes."],
    "coffee.jpg": ["A cup of coffee and a spoon."],
    "rocket.jpg": ["A rocket waits on the launch pad."],
}


def made_up(pictures):
    """Picture n lies along axis n, as does a caption that ends in n."""
    axes = np.eye(4, dtype=np.float32)
    background = replace(Background.load(), centres={"toy": Centre.of(axes, axes)})

    def read(captions):
        return (axes[[int(text[-1:] or 0)]] for text in captions)

    return Fit("toy", "float32", axes[pictures], read, background)


def entries(references):
    return [Entry(at, None, tuple(texts), None) for at, texts in enumerate(references)]


def test_fit_is_one_for_the_backgrounds_own_pairs_and_zero_over_all_pairs():
    captions = [f"thing {n}" for n in range(4)]
    report = score_fit(entries([[]]), [0] * 4, {"x": captions}, made_up([0] * 4))
    assert report.systems[0].per_picture["Fit"] == pytest.approx([1, -1 / 3, -1 / 3, -1 / 3])
    assert report.systems[0].scores == {"Fit": pytest.approx(0)}
    assert not report.systems[0].intervals  # four captions, but one picture


def test_an_empty_caption_fits_nothing():
    assert made_up([0]).statistics([""], [[]], None)["Fit"][0, 0] == 0


def test_references_count_half_as_much_as_the_picture():
    fit, words = made_up([0]), ["a", "red", "kite", "0"]
    consensus = fit.background.consensus
    agreement = (10**0.5 - consensus.unrelated) / (consensus.own - consensus.unrelated)
    found = fit.statistics([" ".join(words)], [words], [[words]])
    assert found["RefFit"][0, 0] == pytest.approx((2 + agreement) / 3)


def test_a_score_does_not_depend_on_what_is_scored_with_it():
    references = [["a red bus on a road"], ["a red kite"], ["a bus stop"]]
    captions = ["a red bus 0", "a kite 2", "a bus 2"]

    def scores(count):
        pictures, fit = entries(references[:count]), made_up(list(range(count)))
        report = score_captions(pictures, {"x": captions[:count]}, metrics="cider", fit=fit)
        return {key: values[0] for key, values in report.systems[0].per_picture.items()}

    alone, together = scores(1), scores(3)
    assert alone.pop("CIDEr") != together.pop("CIDEr")
    assert alone == pytest.approx(together)


def test_systems_are_tested_against_the_first():
    shown = [at % 4 for at in range(40)]
    systems = {"good": [f"a {n}" for n in shown], "poor": [f"a {(n + 1) % 4}" for n in shown]}
    _, poor = score_fit(entries([[]] * 40), range(40), systems, made_up(shown)).systems
    assert poor.difference_intervals["Fit"] == pytest.approx((-4 / 3, -4 / 3))
    assert poor.p_values["Fit"] < 0.002


def test_a_background_is_read_as_it_was_saved(tmp_path):
    captions = [[["a", noun], ["a", noun, "here"], ["the", noun]] for noun in ("dog", "cat", "bus")]
    made = replace(made_up([0]).background, consensus=Consensus.of(captions))
    made.save(tmp_path / "background")
    assert Background.load(tmp_path / "background").fingerprint() == made.fingerprint()
    assert made.consensus.own > made.consensus.unrelated == 0


def test_the_shipped_background_has_every_encoder():
    widths = {name: len(centre.caption) for name, centre in Background.load().centres.items()}
    assert widths == {entry.name: entry.text.width for entry in FIT_ENCODERS.values()}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES, "photos")
    both = {name: [RIGHT[name], WRONG[name]] for name in RIGHT}
    files = {"right": RIGHT, "wrong": WRONG, "references": REFERENCES, "both": both}
    for name, content in (files | {"one": {"cat.jpg": RIGHT["cat.jpg"]}}).items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return lambda words: CliRunner().invoke(cli, words.split())


def score(run, words):
    return run(f"score {words} --images photos --fit-encoder clip --json")


@pytest.mark.parametrize("references", ["", "-r references.json --metrics rouge"])
def test_right_captions_fit_better(run, references):
    found = json.loads(score(run, f"right.json wrong.json {references}").stdout)
    right, wrong = found["systems"]
    keys = ["ROUGE_L", "Fit", "RefFit"] if references else ["Fit"]
    assert list(right["intervals"]) == list(wrong["p_values"]) == keys
    assert right["scores"][keys[-1]] > 0.7 > 0.3 > wrong["scores"][keys[-1]]
    assert f"fit:{CLIP.name}-int8-" in found["signature"]


def test_wrong_labels_come_first_even_among_a_pictures_several(run, tmp_path):
    for _ in range(2):  # its own file may be replaced
        assert json.loads(score(run, "both.json --per-image worst.csv").stdout)["pictures"] == 3
    rows = list(csv.DictReader((tmp_path / "worst.csv").read_text("utf-8-sig").splitlines()))
    labels = [(row["file_name"], row["caption"]) for row in rows]
    assert (dict(labels[:3]), dict(labels[3:])) == (WRONG, RIGHT)


@pytest.mark.parametrize("references", ["", "-r references.json --metrics rouge"])
@pytest.mark.parametrize("fault", ["found", "read"])
def test_a_lost_picture_needs_subset(run, tmp_path, fault, references):
    (tmp_path / "photos/coffee.jpg").unlink()
    if fault == "read":
        (tmp_path / "photos/coffee.jpg").touch()
    refused = score(run, f"right.json {references}")
    assert refused.exit_code == 1
    assert all(x in refused.stderr for x in ("coffee.jpg", f"cannot be {fault}", "--subset"))
    found = json.loads(score(run, f"right.json --subset {references}").stdout)
    assert found["pictures"] == 2
    assert found["systems"][0]["scores"]["Fit"] > 0.7


@pytest.mark.parametrize("systems", ["right.json one.json", "one.json right.json"])
def test_systems_need_the_same_pictures(run, systems):
    assert "one has no caption for 2 pictures" in score(run, systems).stderr
    assert json.loads(score(run, f"{systems} --subset").stdout)["pictures"] == 1


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("right.json", 2, "--references, their pictures' --images, or both"),
        ("right.json --images photos --metrics cider", 2, "--metrics needs --references"),
        ("right.json both.json --images photos", 1, "both has more than one caption"),
    ],
)
def test_wrong_use_is_refused(run, words, status, message):
    result = run(f"score {words}")
    assert (result.exit_code, message in result.stderr) == (status, True)


def test_bare_lines_name_no_pictures():
    with pytest.raises(captioner.CaptionerError, match="no ids or file names"):
        captioner.score(["a cat", "a dog"], images=EXAMPLES, fit_encoder="clip")


def test_a_line_break_is_a_space():
    text = RIGHT["cat.jpg"]
    systems = {"plain": {"cat.jpg": text}, "wrapped": {"cat.jpg": text.replace(" ", "\r\n\t")}}
    plain, wrapped = captioner.score(systems, images=EXAMPLES, fit_encoder="clip").systems
    assert plain.scores == wrapped.scores


def test_a_caption_that_is_cut_is_counted(caplog):
    captioner.score({"cat.jpg": "a cat " * 50}, images=EXAMPLES, fit_encoder="clip")
    assert "word pieces of 1 long caption" in caplog.text


@pytest.mark.parametrize(
    ("options", "unwanted"),
    [
        ("images='photos', fit_encoder='clip'", {"torch", "onnxruntime"}),
        ("'references.json', metrics='bleu'", {"PIL", "sqlite3", "safetensors"}),
    ],
)
def test_only_what_is_needed_is_imported(run, options, unwanted):
    score(run, "right.json")
    program = (
        f"import captioner, sys; captioner.score('right.json', {options}); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert not unwanted & set(done.stdout.decode().split())


def test_evaluate_judges_by_the_models_own_encoder(run, monkeypatch):
    fetch = CatalogueEntry.fetch

    def only_clip(entry, *arguments):
        assert entry is CLIP
        return fetch(entry, *arguments)

    monkeypatch.setattr(CatalogueEntry, "fetch", only_clip)
    found = json.loads(run("evaluate references.json --images photos -o a.json --json").stdout)
    again = json.loads(score(run, "a.json -r references.json").stdout)["systems"][0]
    assert found["systems"][0]["scores"].items() > again["scores"].items()
    assert found["systems"][0]["intervals"]["RefFit"] == again["intervals"]["RefFit"]


def test_evaluate_goes_on_without_a_text_tower_unless_it_was_asked_for(run, monkeypatch):
    def offline(*_):
        raise captioner.CaptionerError("Cannot download it.")

    monkeypatch.setattr(JointSpace, "prepare", offline)
    command = "evaluate references.json --images photos"
    result = run(command)
    assert (result.exit_code, "Fit" in result.stdout) == (0, False)
    assert "Fit and RefFit are left out. Cannot download" in result.stderr
    assert "Fit" not in run(f"{command} --fit-encoder none").output
    assert run(f"{command} --fit-encoder clip").exit_code == 1
