"""The pictures that `score --images` names, found and encoded for Fit."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from captioner.data.annotations import Entry
from captioner.data.listing import PictureFile
from captioner.data.picture_search import PictureSearch
from captioner.data.pictures import PictureError
from captioner.errors import CaptionerError
from captioner.features.joint import JointSpace
from captioner.runtime.options import RuntimeOptions
from captioner.scoring.fit import Fit
from captioner.scoring.pairing import is_plain, label
from captioner.scoring.wording import listed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PictureFolder:
    path: Path
    encoder: str
    runtime: RuntimeOptions
    subset: bool  # whether a picture that is missing or unreadable is left out, or is an error

    def fit(self, pictures: Sequence[Entry], among: Sequence[Entry]) -> tuple[list[int], Fit]:
        """The positions of the `pictures` that can be read, and their Fit."""
        space = JointSpace(self.encoder, self.runtime, len(pictures))
        files = self._find(pictures, among)
        missing = [label(x, at) for at, x in enumerate(pictures) if at not in files]
        self._leave_out(missing, "cannot be found", len(pictures))
        vectors, unreadable = {}, []
        for at, vector in zip(files, space.unit_vectors(list(files.values())), strict=True):
            if isinstance(vector, PictureError):
                unreadable.append(f"{label(pictures[at], at)}: {vector.cause}")
            else:
                vectors[at] = vector
        self._leave_out(unreadable, "cannot be read", len(files))
        return list(vectors), space.fit(list(vectors.values()))

    def _find(self, pictures: Sequence[Entry], among: Sequence[Entry]) -> dict[int, PictureFile]:
        if not self.path.exists():
            raise CaptionerError(f"{self.path}: there is no such folder of pictures.")
        if is_plain(pictures):
            raise CaptionerError(
                f"The captions have no ids or file names by which to find them in {self.path}. "
                "If a field names their pictures, say which with --image-key."
            )
        # All are looked up, so that none of those scored can take the picture of another entry.
        loose = [x for x in among if not x.picture]
        found = dict(
            zip(map(id, loose), PictureSearch(self.path, self.path).find(loose), strict=True)
        )
        return {at: file for at, x in enumerate(pictures) if (file := x.picture or found[id(x)])}

    def _leave_out(self, names: Sequence[str], why: str, total: int) -> None:
        if not names:
            return
        fault = f"{self.path}: {listed(names, 'picture')} {why}."
        if len(names) == total:
            raise CaptionerError(fault)
        if not self.subset:
            raise CaptionerError(f"{fault} Use --subset to score the others.")
        log.warning("%s The others are scored.", fault)
