"""Captions the regions of files and folders: what `caption --regions` does."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from captioner.captioning.options import CaptionOptions
from captioner.captioning.regions import RegionCaptioner
from captioner.data.folders import scan_pictures
from captioner.data.model_file import ModelSource
from captioner.data.pictures import PictureError
from captioner.errors import UsageError
from captioner.files import AnyPath
from captioner.jobs.caption import CaptionSummary
from captioner.matching.boxes import Region
from captioner.outputs.region_drawing import check_drawing, draw_regions, region_json, region_line
from captioner.outputs.results import Record, inert_name
from captioner.progress import progress
from captioner.terminal import printable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaptionedRegions:
    path: Path
    regions: list[Region]

    def record(self) -> Record:
        return {"regions": [region_json(region) for region in self.regions]}

    def lines(self) -> str:
        name = printable(inert_name(str(self.path)))
        return "".join(f"{name}\t{region_line(region)}\n" for region in self.regions)


def caption_regions(
    paths: Iterable[AnyPath],
    count: int,
    *,
    options: CaptionOptions,
    on_result: Callable[[CaptionedRegions], object],
    output: Path | None = None,
    exclude: str | Iterable[str] = (),
    models: Sequence[ModelSource] = (),
    **runtime: Any,
) -> CaptionSummary:
    """`output` draws the regions of a single picture. Captions are phrases, so always plain."""
    if models[1:] or options.n_best > 1:
        raise UsageError("--regions takes one model, and gives each region one caption.")
    scan = scan_pictures(paths, exclude)
    if output:
        if scan.pictures[1:]:
            raise UsageError(f"With --regions, -o draws one picture, not {len(scan.pictures):,}.")
        check_drawing(output)
    captioner = RegionCaptioner(*models, **runtime)
    results = captioner.caption_all(scan.pictures, count, replace(options, plain=True))
    failures = list(scan.problems)
    for problem in failures:
        log.error("%s", printable(problem))
    pictures = progress(
        map(Path, scan.pictures), label="Captioning", unit="pictures", total=len(scan.pictures)
    )
    for picture, regions in zip(pictures, results, strict=True):
        if isinstance(regions, PictureError):
            failures.append(str(regions))
            log.error("%s", printable(str(regions)))
            continue
        if output:
            draw_regions(picture, regions, output)
        on_result(CaptionedRegions(picture, regions))
    done = len(scan.pictures) + len(scan.problems) - len(failures)
    return CaptionSummary(done, 0, 0, tuple(failures), scan.unsupported)
