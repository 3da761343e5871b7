"""Fine-tunes the shipped model on 300 drawn product shots, named in words new to it.

Another model to start from may be named as the argument.
"""

import itertools
import random
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw

from benchmarks.inputs import EXAMPLES
from benchmarks.meter import CAPTIONER, run
from captioner import Caption, Captioner
from captioner.data.model_file import ModelFile

SIDES = {"Trivex": 3, "Quadrel": 4, "Hexwell": 6, "Rondar": 40}
FINISHES = {"vermilion": (225, 65, 45), "cerulean": (40, 120, 200), "chartreuse": (140, 205, 40)}
MOUNTS = ("perforated", "unpierced")


def draw_product(path: Path, chance: random.Random) -> list[str]:
    words = [chance.choice(list(options)) for options in (MOUNTS, FINISHES, SIDES)]
    backdrop = tuple(chance.randrange(200, 256) for _ in range(3))
    image = Image.new("RGB", (480, 480), backdrop)
    x, y, radius = (
        chance.randrange(190, 290),
        chance.randrange(190, 290),
        chance.randrange(110, 180),
    )
    colour = tuple(channel + chance.randrange(-25, 26) for channel in FINISHES[words[1]])
    pen = ImageDraw.Draw(image)
    pen.regular_polygon((x, y, radius), SIDES[words[2]], chance.randrange(360), colour, "black", 3)
    if words[0] == "perforated":
        pen.circle((x, y), radius // 4, backdrop, "black", 3)
    image.save(path)
    return words


def main(parent: str = "default") -> None:
    new_words = itertools.chain(SIDES, FINISHES, MOUNTS)
    assert not {word.lower() for word in new_words} & set(ModelFile.load(parent).vocabulary.words)
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "shots").mkdir()
        for number in range(300):
            words = draw_product(folder / "shots" / f"{number}.jpg", chance)
            (folder / "shots" / f"{number}.txt").write_text(f"One {' '.join(words)} washer.")
        held_out = {(path := folder / f"{n}.jpg"): draw_product(path, chance) for n in range(200)}

        train = ("train", folder / "shots", "--from", parent, "--out", folder / "run")
        cost, tuned = run(*CAPTIONER, *train), Captioner(folder / "run")
        captions = tuned.caption_all(held_out)
        right = sum(
            isinstance(caption, Caption) and " ".join(words) in caption.text
            for caption, words in zip(captions, held_out.values(), strict=True)
        )
        photos, before = sorted(EXAMPLES.glob("*.jpg")), Captioner(parent)
        kept = sum(tuned.caption(photo).text == before.caption(photo).text for photo in photos)
    print("| Fine-tuning on 300 pictures | |\n|---|---|")
    print(f"| Whole process | {cost.seconds:.0f} s, {cost.cpu_seconds:.0f} s of CPU |")
    print(f"| Held-out captions with all three new words right | {right} of {len(held_out)} |")
    print(f"| Everyday photos that keep their caption | {kept} of {len(photos)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
