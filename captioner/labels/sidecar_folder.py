"""Which file in a folder is a picture's sidecar."""

# Over 100,000 files, os.path is several times as fast as pathlib.
# ruff: noqa: PTH110, PTH121, PTH208

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from captioner.data.listing import loose_key
from captioner.data.picture_ids import is_picture_name, is_raw_name


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


class SidecarFolder:
    """Listed once. Names are those in the folder; `lead` before one makes it a path."""

    def __init__(self, lead: str) -> None:
        self.lead = lead
        self.pictures: list[str] = []  # those of the run
        try:
            self.names = set(os.listdir(lead or os.curdir))
        except OSError:
            self.names = set()

    def find(self, base: str, suffix: str) -> str | None:
        """The file of that name in any letter case, unless that spelling is another picture's."""
        if (name := base + suffix) in self.names:
            return name
        for other in self._loose.get(loose_key(name), ()):
            other_base = other[: -len(suffix)]
            if other_base == base or other_base not in self._taken:
                return other
        return None

    def has_text_for(self, picture: str) -> bool:
        """Whether any file might be its text sidecar."""
        bases = self._of_texts
        return bool(bases) and (loose_key(picture) in bases or loose_key(stem(picture)) in bases)

    def rival(self, picture: str) -> str | None:
        """Another picture of the run with the same stem."""
        for other in self._sharing.get(loose_key(stem(picture)), ()) if self._sharing else ():
            # Stems that differ only in case are one where the file system finds either by both.
            respelt = self.lead + stem(other) + picture[len(stem(picture)) :]
            if other != picture and (
                stem(other) == stem(picture)
                or (os.path.exists(respelt) and os.path.samefile(respelt, self.lead + picture))
            ):
                return other
        return None

    def twins(self, picture: str) -> Sequence[str]:
        """The XMP sidecars of its RAW twins, such as a.CR2.xmp for a.jpg."""
        return self._of_raw_files.get(stem(picture), ())

    @cached_property
    def _sharing(self) -> dict[str, list[str]]:
        stems = [loose_key(stem(picture)) for picture in self.pictures]
        groups = defaultdict(list)
        if len(set(stems)) < len(stems):
            for key, picture in zip(stems, self.pictures, strict=True):
                groups[key].append(picture)
        return {key: group for key, group in groups.items() if len(group) > 1}

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in sorted(self.names.difference(self.pictures)):
            found[loose_key(name)].append(name)
        return found

    @cached_property
    def _of_texts(self) -> set[str]:
        return {loose_key(stem(x)) for x in self.names if x.lower().endswith((".txt", ".caption"))}

    @cached_property
    def _taken(self) -> set[str]:
        pictures = set(filter(is_picture_name, self.names))
        return pictures | set(map(stem, pictures))

    @cached_property
    def _of_raw_files(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in sorted(self.names):
            if name.lower().endswith(".xmp") and is_raw_name(stem(name)):
                found[stem(stem(name))].append(name)
        return found
