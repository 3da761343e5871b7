"""Captions files and folders into a table, a gallery or sidecars, and goes on where it stopped."""

import errno
import logging
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from captioner.captioning.options import CaptionOptions
from captioner.captioning.pipeline import Caption, Captioner
from captioner.data.folders import by_suffix, scan_pictures
from captioner.data.model_file import ModelSource
from captioner.data.pictures import PictureError
from captioner.errors import CaptionerError, UsageError
from captioner.files import AnyPath
from captioner.labels.sidecars import SidecarKind, Sidecars
from captioner.output_checks import check_target
from captioner.outputs.results import (
    Captioned,
    Destination,
    Existing,
    Settings,
)
from captioner.runtime.options import Device, Precision
from captioner.terminal import printable

log = logging.getLogger(__name__)

_DEFAULTS = CaptionOptions()
_PICTURES_AT_ONCE = 10_000  # the pipeline holds a Path for each picture that it is given


@dataclass(frozen=True)
class CaptionSummary:
    done: int
    skipped: int  # had a caption already
    unsure: int  # below the minimum confidence
    failures: tuple[str, ...]  # each names a path and the cause
    unsupported: Counter[str] = field(default_factory=Counter)  # such as camera RAW, by suffix

    def __str__(self) -> str:
        line = f"{self.done:,} done, {self.skipped:,} skipped, {len(self.failures):,} failed"
        if self.unsure:
            line += f", {self.unsure:,} below the minimum confidence"
        if self.unsupported:
            line += f"; in formats that cannot be read: {by_suffix(self.unsupported)}"
        return f"{line}."


def caption_files(
    paths: AnyPath | Iterable[AnyPath],
    *,
    output: AnyPath | None = None,
    sidecar: SidecarKind | None = None,
    existing: Existing = "skip",
    options: CaptionOptions = _DEFAULTS,
    min_confidence: float = 0.0,
    models: Sequence[ModelSource] = (),
    device: Device = "auto",
    precision: Precision = "auto",
    encoder_folder: Path | None = None,
    on_result: Callable[[Captioned], object] | None = None,
) -> CaptionSummary:
    """Caption every picture under `paths` that `output` or its sidecar still lacks.

    `on_result` is given each caption that is kept, in order, once it is on disk. A bad picture
    stops nothing: it is logged, and listed in the summary.
    """
    _check_request(output, sidecar, existing, options, min_confidence)
    scan = scan_pictures([paths] if isinstance(paths, str | os.PathLike) else paths)
    captioner = Captioner(
        *models, device=device, precision=precision, encoder_folder=encoder_folder
    )

    def settings() -> Settings:
        identities = [model.identity for model in captioner.models]
        return Settings(identities, "float32" if precision == "float32" else "auto", options)

    with ExitStack() as stack:
        destinations: list[Destination] = []
        if output is not None:
            from captioner.labels.journal import open_journal
            from captioner.labels.output_file import CaptionFile

            path = Path(output)
            journal = stack.enter_context(open_journal(path))
            destinations.append(
                CaptionFile(path, journal, settings(), existing, min_confidence, scan.pictures)
            )
        if sidecar:
            # Otherwise the sidecars themselves say which pictures are left.
            needs_notes = existing != "skip" or min_confidence > 0
            key = f"{settings()} {sidecar} {existing} {min_confidence}" if needs_notes else None
            destinations.append(Sidecars(sidecar, existing, scan.pictures, key))

        run = _Run(destinations, min_confidence, on_result)
        for problem in scan.problems:
            run.fail(problem)
        run.plan(scan.pictures)
        is_complete = False
        try:
            with closing(_captions(captioner, run.pictures, options)) as captions:
                run.work(captions)
            is_complete = True
        except KeyboardInterrupt:
            if destinations:
                log.info(
                    "Stopping after %d pictures. The same command goes on from here.", run.done
                )
            raise
        finally:
            for destination in destinations:
                stack.callback(destination.finish, is_complete)
    return CaptionSummary(run.done, run.skipped, run.unsure, tuple(run.failures), scan.unsupported)


def _check_request(
    output: AnyPath | None,
    sidecar: SidecarKind | None,
    existing: Existing,
    options: CaptionOptions,
    min_confidence: float,
) -> None:
    for name, value, choices in (
        ("existing", existing, Existing),
        ("sidecar", sidecar, SidecarKind),
    ):
        if value is not None and value not in get_args(choices):
            raise UsageError(f"{name} is one of {', '.join(get_args(choices))}, not {value!r}.")
    if not 0 <= min_confidence <= 1:
        raise UsageError(f"The minimum confidence must be from 0 to 1, not {min_confidence}.")
    try:
        (options.prefix + options.suffix + options.beginning).encode()
    except UnicodeEncodeError as error:
        raise UsageError("The prefix, suffix and beginning must be valid UTF-8.") from error
    if output is not None:
        from captioner.labels.output_file import OUTPUT_SUFFIXES

        check_target(Path(output), OUTPUT_SUFFIXES)


def _captions(
    captioner: Captioner, pictures: Sequence[str], options: CaptionOptions
) -> Generator[Caption | PictureError]:
    # In equal parts: a small last one would leave the GPU for the CPU.
    parts = -(-len(pictures) // _PICTURES_AT_ONCE)
    for part in range(parts):
        start, stop = (len(pictures) * edge // parts for edge in (part, part + 1))
        yield from captioner.caption_all(pictures[start:stop], options)


class _Run:
    def __init__(
        self,
        destinations: Sequence[Destination],
        min_confidence: float,
        on_result: Callable[[Captioned], object] | None,
    ) -> None:
        self._destinations, self._on_result = destinations, on_result
        self._min_confidence = min_confidence
        self._wanted: dict[str, tuple[Destination, ...]] = {}
        self.done = self.skipped = self.unsure = 0
        self.failures: list[str] = []

    @property
    def pictures(self) -> list[str]:
        return list(self._wanted)

    def fail(self, message: str) -> None:
        log.error("%s", printable(message))
        self.failures.append(message)

    def plan(self, pictures: Sequence[str]) -> None:
        """Before any work, find the pictures that are left and name those that must fail."""
        for picture in _with_bar(pictures, "Checking") if self._destinations else pictures:
            wanting, has_failed = [], False
            for destination in self._destinations:
                try:
                    if destination.wants(picture):
                        wanting.append(destination)
                except (CaptionerError, OSError) as error:
                    self.fail(f"{picture}: {error}")
                    has_failed = True
            if wanting or not self._destinations:
                self._wanted[picture] = tuple(wanting)
            elif not has_failed:
                self.skipped += 1

    def work(self, captions: Iterator[Caption | PictureError]) -> None:
        for picture, caption in zip(_with_bar(self.pictures, "Captioning"), captions, strict=True):
            if isinstance(caption, PictureError):
                self.fail(f"{picture}: {caption.cause}")
                continue
            result = Captioned(Path(picture), caption, caption.confidence >= self._min_confidence)
            try:
                for destination in self._wanted[picture]:
                    destination.add(picture, result)
            except (CaptionerError, OSError) as error:
                if getattr(error, "errno", None) == errno.ENOSPC:
                    raise  # every other picture would fail too
                self.fail(f"{picture}: {error}")
                continue
            if result.is_confident:
                self.done += 1
                if self._on_result:
                    self._on_result(result)
            else:
                self.unsure += 1
                log.info("%s: left out, at confidence %.2f", printable(picture), caption.confidence)


def _with_bar(pictures: Sequence[str], label: str) -> Iterable[str]:
    if len(pictures) < 2:  # not worth the bar's import
        return pictures
    from captioner.progress import progress

    return progress(pictures, label=label, unit="pictures")
