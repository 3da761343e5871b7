"""Learning a user's text, from the labels that are theirs, and keeping what was known."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

from captioner import Captioner, CaptionerError, caption_files, explain
from captioner.data.model_file import ModelFile
from tests.toys import TINY_RECIPE, metrics, write_shapes

pytestmark = pytest.mark.usefixtures("uncompiled")

TAGS = "sks, a corgi, close-up"


def write_stripes(folder, count, text=None):
    folder.mkdir()
    for number in range(count):
        image = Image.new("RGB", (64, 64), "black")
        for left in range(number % 4, 64, 12):
            ImageDraw.Draw(image).rectangle((left, 0, left + 3, 63), (250, 250 - number, 250))
        image.save(folder / f"{number}.png")
        if text:
            (folder / f"{number}.txt").write_text(text, encoding="utf-8")
    return folder


def relabelled(folder, captions):
    data = write_shapes(folder)
    images = json.loads(data.read_text())["images"]
    for number, image in enumerate(images):
        image["sentences"] = [{"raw": text} for text in captions(number)]
    data.write_text(json.dumps({"images": images}))
    return data


def test_each_caption_keeps_its_own_form(run, tmp_path, encoder_folder):
    texts = [TAGS, "A sks toy. It is green.", "ခွေး ပြေးနေသည်။", "Rex (my dog) says: hi!"]
    model = run(relabelled(tmp_path, lambda n: [texts[n % 4]]), epochs=30).model
    pictures = [tmp_path / f"{n}.png" for n in range(4)]
    captions = Captioner(model, encoder_folder=encoder_folder).caption_all(pictures)
    assert [x.text for x in captions] == texts


@pytest.mark.parametrize(("text", "is_kept"), [("A red, flat box.", False), ("ខ្មែរ, ឆ្កែ", True)])
def test_a_set_like_coco_is_cut_as_scoring_cuts_it(run, tmp_path, text, is_kept):
    model = ModelFile.load(run(relabelled(tmp_path, lambda _: [text] * 5)).model)
    assert any("," in word for word in model.header.words) == is_kept
    assert (model.header.reach == "none") != is_kept


@pytest.mark.parametrize("sidecar", ["txt", None])
def test_corrections_are_learnt_and_renew_the_rest(
    run, tiny_model, tmp_path, encoder_folder, sidecar
):
    folder, table = write_stripes(tmp_path / "new", 60), tmp_path / "new.jsonl"
    where = {"sidecar": sidecar} if sidecar else {"output": table}
    where |= {"encoder_folder": encoder_folder}
    caption_files(folder, models=[tiny_model], **where)
    data = folder if sidecar else table
    with pytest.raises(CaptionerError, match="--all-labels"):
        run(data)
    taken = run(data, all_labels=True, out=tmp_path / "all").model.with_name("run.json")
    assert "54 pictures" in taken.read_text()

    corrected = ["Zebrine, my scarf", *[TAGS] * 19]
    rows = [] if sidecar else list(map(json.loads, table.read_text().splitlines()))
    for number, text in enumerate(corrected):
        if sidecar:
            (folder / f"{number}.txt").write_text(text)
        else:
            rows[number]["text"] = text
            table.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    trial = run(data, limit=10, out=tmp_path / "trial").model.with_name("run.json")
    assert '"9 pictures' in trial.read_text()
    model = run(data, start_from=tiny_model, epochs=20).model
    caption_files(folder, models=[model], existing="renew", **where)
    if sidecar:
        texts = [(folder / f"{n}.txt").read_text().strip() for n in range(60)]
    else:
        texts = [json.loads(line)["text"] for line in table.read_text().splitlines()]
    assert texts == [*corrected, *[TAGS] * 40]


def test_earlier_fields_are_kept(run, tiny_model, shapes, tmp_path, encoder_folder):
    stripes, noise = write_stripes(tmp_path / "stripes", 20, TAGS), tmp_path / "noise"
    noise.mkdir()
    for number in range(20):
        pixels = np.random.default_rng(number).integers(90, size=(64, 64, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(noise / f"{number}.png")
        (noise / f"{number}.txt").write_text("Static!")
    first = run(stripes, start_from=tiny_model, epochs=20, out=tmp_path / "first").model
    second = run(noise, start_from=first, epochs=20, out=tmp_path / "second").model
    pictures = [noise / "0.png", shapes.parent / "0.png", stripes / "0.png"]
    known = Captioner(tiny_model).caption(pictures[1]).text
    captions = Captioner(second, encoder_folder=encoder_folder).caption_all(pictures)
    assert [x.text for x in captions] == ["Static!", known, TAGS]
    explained = [explain(x, model=second, encoder_folder=encoder_folder) for x in pictures]
    assert [x.text for x in explained] == ["Static!", known, TAGS]
    assert [x.word for x in explained[2].words] == ["sks", ",", "a", "corgi", ",", "close-up"]

    again = ModelFile.load(run(stripes, start_from=first, out=tmp_path / "again").model)
    assert again.parent.digest == ModelFile.load(tiny_model).digest


def test_a_recipe_can_ask_for_its_words_on_all_pictures(run, tiny_model, tmp_path):
    (recipe := tmp_path / "all.toml").write_text(
        TINY_RECIPE.replace("[model]", '[model]\nfield = "all"')
    )
    stripes = write_stripes(tmp_path / "stripes", 8, TAGS)
    model = ModelFile.load(run(stripes, start_from=tiny_model, recipe=recipe).model)
    assert (model.header.reach, model.parent) == ("all", None)


def test_gains_too_small_to_matter_end_a_stage(run, tmp_path):
    (recipe := tmp_path / "brief.toml").write_text(
        TINY_RECIPE.replace("patience = 15", "patience = 2\nmin_gain = 50")
    )
    assert len(metrics(run(recipe=recipe, epochs=9))) == 3
