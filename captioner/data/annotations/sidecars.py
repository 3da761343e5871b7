"""Captions in a file beside each picture, on a disk or in an archive."""

import logging
import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path

from captioner.data.annotations.entries import Entry, FormatError, composed
from captioner.data.annotations.json_formats import sidecar_captions
from captioner.data.annotations.reading import ReadOptions
from captioner.data.annotations.single_file import naming, read_text
from captioner.data.archives import PictureFile
from captioner.data.listing import Listing, loose_key
from captioner.errors import CaptionerError

logger = logging.getLogger(__name__)

TEXT_SIDECARS = (".txt", ".caption")
_NOT_A_SIDECAR = re.compile(r"(readme|licen[cs]e)\b|\.", re.I)
# An empty line, a heading or a bullet: the lines are parts of one description.
_PARAGRAPHS = re.compile(r"\n[^\S\n]*\n|^(\*\*|#+ |[-*•] )|:[^\S\n]*\n", re.M)


class SidecarCaptions:
    def __init__(self, reading: ReadOptions) -> None:
        self._reading = reading
        self.faults: list[str] = []  # one for each file that was left out

    def entries(self, root: Listing, pictures: list[str]) -> Iterator[Entry]:
        by_folder: dict[str, list[str]] = defaultdict(list)
        for picture in pictures:
            folder, name = posixpath.split(picture)
            by_folder[folder].append(name)
        for folder, names in by_folder.items():
            if listing := root.descend(folder.split("/") if folder else []):
                for name, captions in self._captions_in(listing, names):
                    yield Entry(None, posixpath.join(folder, name), captions, None)

    def without_pictures(self, folder: Path) -> Iterator[Entry]:
        """Captions that were copied without their pictures can still be scored."""
        for suffix in (*TEXT_SIDECARS, ".xmp"):
            files = [x for x in folder.rglob(f"*{suffix}") if not _NOT_A_SIDECAR.match(x.name)]
            for file in sorted(files):
                name = file.relative_to(folder).as_posix()[: -len(suffix)]
                yield Entry(None, name, self._read(file, suffix), None)
            if files:
                return

    def _captions_in(
        self, listing: Listing, pictures: list[str]
    ) -> Iterator[tuple[str, tuple[str, ...]]]:
        # WebDataset's captions may be in a.json. On a disk that is as likely to be something else.
        is_on_disk = isinstance(listing.path, Path)
        suffixes = [*TEXT_SIDECARS] if is_on_disk else [*TEXT_SIDECARS, ".json"]
        if self._reading.caption_key not in (None, "txt"):
            suffixes = [".json", *TEXT_SIDECARS]
        sharing: dict[str, list[str]] = defaultdict(list)
        for name in pictures:
            sharing[name.rpartition(".")[0]].append(name)
        for name in pictures:
            stem = name.rpartition(".")[0]
            captions: tuple[str, ...] = ()
            places = [(base, suffix) for suffix in suffixes for base in (name, stem)]
            for base, suffix in [*places, (name, ".xmp"), (stem, ".xmp")]:
                if not (sidecar := _actual_name(listing, base, suffix, sharing)):
                    continue
                path = listing.path / sidecar
                if base == stem and len(sharing[stem]) > 1:
                    others = " and ".join(sharing[stem])
                    logger.warning("%s may describe %s, so it is not used.", path, others)
                    continue
                faults = len(self.faults)
                if (captions := self._read(path, suffix)) or len(self.faults) > faults:
                    break
            yield name, captions

    def _read(self, path: PictureFile, suffix: str) -> tuple[str, ...]:
        try:
            with naming(path):
                captions = self._captions(path, suffix)
        except CaptionerError as error:
            self.faults.append(str(error))
            return ()
        if captions and suffix != ".json":
            self._reading.caption_fields[f"{suffix} files"] = None
        return composed(list(filter(None, captions)))

    def _captions(self, path: PictureFile, suffix: str) -> list[str]:
        if isinstance(path, Path) and not path.is_file():
            raise OSError("not a regular file")
        if suffix == ".xmp":
            from captioner.data.xmp import Packet, XmpError

            try:
                texts = Packet(path.read_bytes()).texts
            except XmpError as error:
                raise FormatError(str(error)) from error
            return [texts.description or texts.alt_text]
        text = read_text(path).strip()
        if suffix == ".json":
            with self._reading.inside("json"):
                return sidecar_captions(text, self._reading)
        if "\n" in text and _PARAGRAPHS.search(text):
            return [" ".join(text.split())]
        return [line.strip() for line in text.split("\n")]


def _actual_name(listing: Listing, base: str, suffix: str, stems: Container[str]) -> str | None:
    """A sidecar's name in any letter case, unless that spelling is another picture's."""
    if base + suffix in listing.names:
        return base + suffix
    other = listing.loose.get(loose_key(base + suffix))
    other_base = other and other[: -len(suffix)]
    return other if other_base == base or other_base not in stems else None
