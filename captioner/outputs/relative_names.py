"""How a file refers to pictures: from its own folder, with forward slashes."""

# Over 100,000 files, os.path is several times as fast as pathlib.
# ruff: noqa: PTH100, PTH118

import os
from functools import lru_cache
from pathlib import Path


class RelativeNames:
    def __init__(self, folder: Path) -> None:
        self._folder, self._real = Path(os.path.abspath(folder)), os.path.realpath(folder)
        self._lead = lru_cache(maxsize=1024)(self._find_lead)

    def of(self, picture: str | os.PathLike[str]) -> str:
        folder, name = split_lead(os.fspath(picture))
        return self._lead(folder) + name

    def path(self, name: str) -> str:
        """The inverse of `of`."""
        return os.path.join(self._real, name)

    def _find_lead(self, folder: str) -> str:
        # Below the folder, links keep their names. Outside it, ".." follows the real parents.
        spelt, real = Path(os.path.abspath(folder)), os.path.realpath(folder)
        is_below = spelt.is_relative_to(self._folder) and os.path.realpath(spelt) == real
        if is_below:
            lead = spelt.relative_to(self._folder)
        elif Path(real).drive == Path(self._real).drive:
            lead = Path(os.path.relpath(real, self._real))
        else:
            lead = Path(real)
        return lead.as_posix().rstrip("/") + "/" if lead.parts else ""


def split_lead(path: str) -> tuple[str, str]:
    """The folder with its last separator, and the file's name."""
    cut = (path.replace(os.sep, "/") if os.altsep else path).rfind("/") + 1
    return path[:cut], path[cut:]
