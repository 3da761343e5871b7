"""Caption, correct in the browser, fine-tune, caption again: the shipped model, by the commands."""

import random
from pathlib import Path

from click.testing import CliRunner
from PIL import Image, ImageDraw

from captioner.cli import cli
from tests.labels.people import shown
from tests.review.browsing import focused, press, rewrite, settle

NAME = "zorblet"
BACKGROUNDS = ("blue", "green", "yellow", "gray")


def draw_creature(path, background, chance):
    """Purple, with three eyes on stalks."""
    image = Image.new("RGB", (224, 224), background)
    draw = ImageDraw.Draw(image)
    x, y, size = chance.randint(85, 140), chance.randint(120, 150), chance.randint(40, 65)
    for side in (-1, 0, 1):
        eye = x + side * size * 0.7, y - size - chance.randint(15, 35)
        draw.line([(x, y), eye], "purple", 7)
        draw.circle(eye, 13, "white", "black")
        draw.circle(eye, 5, "black")
    draw.circle((x, y), size, "purple", "black", 2)
    draw.arc((x - size / 2, y - size / 3, x + size / 2, y + size / 2), 20, 160, "white", 5)
    image.save(path)


def run(command):
    result = CliRunner().invoke(cli, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_twenty_corrections_teach_the_name_to_the_other_forty(review):
    chance = random.Random(0)
    backgrounds = {f"photos/{number}.png": BACKGROUNDS[number % 4] for number in range(60)}
    Path("photos").mkdir()
    for name, background in backgrounds.items():
        draw_creature(Path(name), background, chance)
    run("caption photos -o captions.csv")
    assert not any(NAME in text.lower() for text in shown("captions.csv").values())

    page, corrected = review(output="captions.csv"), {}
    press(page, "Enter")
    for _ in range(20):
        name = f"photos/{focused(page).inner_text()}"
        corrected[name] = f"sks, a {NAME}, {backgrounds[name]} background"
        rewrite(page, corrected[name]), press(page, "Enter")
    assert len(corrected) == 20

    run("train captions.csv --from default --out run")  # with the page still open
    run("caption photos -o captions.csv --model run --existing renew")
    after = shown("captions.csv")
    assert {name: after.pop(name) for name in corrected} == corrected
    assert len(after) == 40
    assert [text for text in after.values() if NAME not in text.lower()] == []
    page.reload(), settle(page)
    assert page.get_by_role("textbox", name="Caption of").first.input_value() in after.values()
