"""A contact sheet in HTML: pictures, each with a line of text and a score. It needs no network."""

import base64
import io
import os
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from captioner.data.pictures import PictureError, load_picture
from captioner.errors import CaptionerError
from captioner.features.stream import map_batches
from captioner.files import atomic_path, remove_leftovers
from captioner.output_checks import check_replaceable
from captioner.outputs.relative_names import RelativeNames

TILES_A_PAGE = 500
_THUMBNAIL_SIDE = 320
DOUBTFUL, SURE = 0.3, 0.5  # where a confidence's bar turns from red to amber, and to green
STYLE = Path(__file__).with_name("gallery.css")  # the review page has it too
_MARK = '<meta name="generator" content="captioner">'


@dataclass(frozen=True)
class Tile:
    picture: str | os.PathLike[str]
    text: str
    score: float | None
    notes: tuple[str, ...] = ()  # smaller lines under the text
    jpeg: bytes | None = None  # its `thumbnail`, which is otherwise made from the picture
    kind: str | None = None
    keywords: tuple[str, ...] = ()
    state: str | None = None  # such as "unsure"


def thumbnail(picture: Path, side: int = _THUMBNAIL_SIDE) -> bytes | None:
    """A small JPEG with none of the picture's metadata. None if it cannot be read."""
    try:
        image = load_picture(picture, at_least=side // 2).image
    except PictureError:
        return None
    image.thumbnail((side, side))
    image.info.clear()
    image.save(jpeg := io.BytesIO(), "JPEG", quality=70)
    return jpeg.getvalue()


def check_gallery(path: Path, *, may_replace: bool = False) -> None:
    """Call after `check_target`: refuses a place that holds someone else's pages."""
    folder = _pages_folder(path)
    if folder.exists() and not folder.is_dir():
        raise CaptionerError(f"{folder} is in the way of the gallery's pages.")
    for page in _later_pages(path) + ([] if may_replace or not path.exists() else [path]):
        check_replaceable(page, "a gallery", _MARK, 300)


def page_number(position: int) -> int:
    return position // TILES_A_PAGE + 1


def gallery_pages(path: Path, count: int) -> list[Path]:
    later = range(2, -(-count // TILES_A_PAGE) + 1)
    return [path, *(_pages_folder(path) / f"{number}.html" for number in later)]


def write_gallery(
    path: Path,
    tiles: Iterable[Tile],
    count: int,
    *,
    title: str,
    score_name: str = "confidence",
    first_page: Path | None = None,
    only: Container[int] | None = None,
) -> None:
    """Write `count` tiles in order: the first page at `path`, any others in a folder beside it.

    A caller that replaces `path` itself names the file to write in its stead as `first_page`.
    With `only`, just the pages of those numbers are written, and `tiles` are just theirs.
    """
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    source = Path(__file__).with_name("gallery.html.jinja").read_text(encoding="utf-8")
    template = environment.from_string(source, {"style": STYLE.read_text(encoding="utf-8")})
    pages = gallery_pages(path, count)
    tiles, labels = iter(tiles), RelativeNames(path.parent)
    for number, page in enumerate(pages, 1):
        if only is not None and number not in only:
            continue
        page.parent.mkdir(exist_ok=True)
        names, on_page = RelativeNames(page.parent), list(islice(tiles, TILES_A_PAGE))
        chunks = template.generate(
            title=title,
            score_name=score_name,
            doubtful=DOUBTFUL,
            sure=SURE,
            count=count,
            number=number,
            pages=[_link(names.of(other)) for other in pages],
            tiles=_shown(on_page, names, labels),
            filters=_filters(on_page),
        )
        given = first_page if number == 1 else None
        with (
            nullcontext(given) if given else atomic_path(page) as partial,
            partial.open("wb") as file,
        ):
            file.writelines(chunk.encode(errors="replace") for chunk in chunks)
    remove_leftovers(str(_pages_folder(path)))
    stale = set(_later_pages(path)) - set(pages)
    for page in stale:
        page.unlink()
    if stale and not any(_pages_folder(path).iterdir()):
        _pages_folder(path).rmdir()


def _filters(tiles: Sequence[Tile]) -> dict[str, list[tuple[str, int]]]:
    """The values that a page can be narrowed to, the commonest first, with their counts."""
    counts = {
        "kind": Counter(tile.kind for tile in tiles if tile.kind),
        "keyword": Counter(keyword for tile in tiles for keyword in tile.keywords),
        "state": Counter(tile.state for tile in tiles if tile.state),
    }
    return {name: counter.most_common() for name, counter in counts.items() if counter}


def _shown(
    tiles: Sequence[Tile], names: RelativeNames, labels: RelativeNames
) -> Iterator[tuple[Tile, str, str, str]]:
    """Each tile with its name, its link and its thumbnail in Base64."""

    def work(batch: Sequence[Tile]) -> list[bytes]:
        return [tile.jpeg or thumbnail(Path(tile.picture)) or b"" for tile in batch]

    for tile, content in zip(tiles, map_batches(work, tiles, "cpu"), strict=True):
        jpeg = base64.b64encode(content).decode()
        yield tile, labels.of(tile.picture), _link(names.of(tile.picture)), jpeg


def _link(name: str) -> str:
    return Path(name).as_uri() if Path(name).is_absolute() else quote(os.fsencode(name))


def _pages_folder(path: Path) -> Path:
    return path.with_name(f"{path.stem}.pages")


def _later_pages(path: Path) -> list[Path]:
    return [page for page in _pages_folder(path).glob("*.html") if page.stem.isdecimal()]
