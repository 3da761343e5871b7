"""Folders of photos to time."""

import os
import random
import shutil
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageEnhance

from captioner.data.folders import find_pictures

EXAMPLES = Path(__file__).parent.parent / "examples"
PHOTO, TWELVE_MEGAPIXELS = (640, 480), (4000, 3000)


def photos_to_time(given: Path | None, scratch: Path, count: int) -> list[Path]:
    """The first in the folder `given`, or else crops of the examples."""
    if given is None:
        return make_photos(scratch / "made", find_pictures([EXAMPLES]), count, PHOTO)
    photos = find_pictures([given])[:count]
    if len(photos) < count:
        raise SystemExit(f"{given} has {len(photos)} photos, and {count} are needed.")
    return photos


def make_photos(
    folder: Path, sources: Sequence[Path], count: int, size: tuple[int, int]
) -> list[Path]:
    """Crops in varied light, with a sensor's grain, which is what makes a JPEG slow to decode."""
    folder.mkdir()
    chance, grain = random.Random(0), Image.effect_noise(size, 60).convert("RGB")
    for number in range(count):
        image = Image.open(sources[number % len(sources)]).convert("RGB")
        left, top, right, bottom = (chance.uniform(0, 0.2) * side for side in image.size * 2)
        image = ImageEnhance.Brightness(image).enhance(chance.uniform(0.8, 1.2))
        image = image.resize(size, box=(left, top, image.width - right, image.height - bottom))
        Image.blend(image, grain, 0.07).save(folder / f"{number}.jpg", quality=92)
    return find_pictures([folder])


def repeated(folder: Path, photos: Sequence[Path], count: int) -> Path:
    """A folder of `count` links to the photos in turn. `caption` reuses nothing between files."""
    for number in range(count):
        photo = photos[number % len(photos)]
        target = folder / f"{number // 1000:03}" / f"{number:06}{photo.suffix}"
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(photo)
        except OSError:
            shutil.copyfile(photo, target)
    return folder


def unseen(folder: Path, photos: Sequence[Path], count: int) -> list[Path]:
    """Copies that no cache knows, since each has a few random bytes after its end."""
    folder.mkdir(parents=True)
    for number in range(count):
        photo = photos[number % len(photos)]
        (folder / f"{number}{photo.suffix}").write_bytes(photo.read_bytes() + os.urandom(8))
    return find_pictures([folder])
