"""Captions files and folders into a table, a gallery or sidecars, and goes on where it stopped."""

import logging
import signal
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from captioner.arrays import equal_parts
from captioner.captioning.options import CaptionOptions
from captioner.captioning.pipeline import Caption, Captioner
from captioner.data.folders import by_suffix, scan_pictures
from captioner.data.model_file import ModelSource
from captioner.data.pictures import PictureError
from captioner.errors import CaptionerError, UsageError
from captioner.files import AnyPath
from captioner.labels.label_set import LabelSet, PictureChanged, ends_the_run, open_labels, with_bar
from captioner.labels.request import Existing, Request, Settings, SidecarKind
from captioner.output_checks import check_target
from captioner.outputs.results import Captioned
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
    conflicts: tuple[str, ...] = ()  # each names a picture with two texts by a person

    def __str__(self) -> str:
        line = f"{self.done:,} done, {self.skipped:,} skipped, {len(self.failures):,} failed"
        if self.unsure:
            line += f", {self.unsure:,} below the minimum confidence"
        if self.conflicts:
            line += f", {len(self.conflicts):,} with two texts by a person"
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
    list_unsure: bool = False,
    keywords_only: bool = False,
    exclude: str | Iterable[str] = (),
    models: Sequence[ModelSource] = (),
    device: Device = "auto",
    precision: Precision = "auto",
    encoder_folder: Path | None = None,
    on_result: Callable[[Captioned], object] | None = None,
) -> CaptionSummary:
    """Caption every picture under `paths` that `output` or its sidecar still lacks.

    `on_result` is given each caption that is kept, in order, once it is on disk; with
    `list_unsure`, the others too. A bad picture stops nothing: it is logged, and listed in the
    summary.
    """
    _check_choice("existing", existing, Existing)
    if not 0 <= min_confidence <= 1:
        raise UsageError(f"The minimum confidence must be from 0 to 1, not {min_confidence}.")
    try:
        (options.prefix + options.suffix + options.beginning).encode()
    except UnicodeEncodeError as error:
        raise UsageError("The prefix, suffix and beginning must be valid UTF-8.") from error
    check_outputs(output, sidecar)
    if keywords_only and not (options.keywords and sidecar in ("txt", "caption")):
        raise UsageError("--keywords-only needs --keywords N, and --sidecar txt or caption.")
    if list_unsure and not min_confidence:
        raise UsageError("--list-unsure needs --min-confidence.")
    scan = scan_pictures(paths, exclude)
    captioner = Captioner(
        *models, device=device, precision=precision, encoder_folder=encoder_folder
    )
    identities = [model.identity for model in captioner.models] if output or sidecar else []
    settings = Settings(identities, "float32" if precision == "float32" else "auto", options)
    request = Request(settings, existing, min_confidence, list_unsure, keywords_only)
    run = _Run(captioner, options, request, on_result)
    for problem in scan.problems:
        run.fail(problem)
    with open_labels(
        scan.pictures,
        output=None if output is None else Path(output),
        sidecar=sidecar,
        request=request,
        on_failure=run.fail,
    ) as labels:
        skipped = len(scan.pictures) - len({*labels.wanted, *labels.failed})
        is_complete = False
        try:
            changed = run.work(labels, labels.wanted)
            for picture in run.work(labels, changed):
                run.fail(f"{picture}: it keeps changing while it is being captioned")
                labels.give_up(picture)
            is_complete = True
        except KeyboardInterrupt:
            if output or sidecar:
                log.info(
                    "Stopping after %d pictures. The same command goes on from here.", run.done
                )
            raise
        finally:
            labels.save(is_complete=is_complete)
    if existing == "skip" and (outdated := labels.count_outdated()):
        log.info("Captions from other settings: %d. --existing renew redoes them.", outdated)
    conflicts = tuple(labels.conflicts.values())
    for conflict in conflicts:
        log.warning("%s", conflict)
    failures = tuple(run.failures)
    return CaptionSummary(run.done, skipped, run.unsure, failures, scan.unsupported, conflicts)


def check_outputs(output: AnyPath | None, sidecar: SidecarKind | None) -> None:
    if sidecar is not None:
        _check_choice("sidecar", sidecar, SidecarKind)
    if output is not None:
        from captioner.labels.output_file import OUTPUT_SUFFIXES

        check_target(Path(output), OUTPUT_SUFFIXES)


@contextmanager
def ending_as_by_ctrl_c() -> Iterator[None]:
    """A request to end is as good as Ctrl-C: the output is written from what there is."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _check_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise UsageError(f"{name} is one of {', '.join(get_args(choices))}, not {value!r}.")


@dataclass
class _Run:
    captioner: Captioner
    options: CaptionOptions
    request: Request
    on_result: Callable[[Captioned], object] | None
    done: int = 0
    unsure: int = 0
    failures: list[str] = field(default_factory=list)

    def fail(self, message: str) -> None:
        log.error("%s", printable(message))
        self.failures.append(message)

    def work(self, labels: LabelSet, pictures: Sequence[str]) -> list[str]:
        """Returns the pictures that changed meanwhile, whose captions were not kept."""
        changed = []
        with closing(self._captions(pictures)) as captions:
            for picture, caption in zip(with_bar(pictures, "Captioning"), captions, strict=True):
                if isinstance(caption, PictureError):
                    self.fail(f"{picture}: {caption.cause}")
                    labels.give_up(picture)
                    continue
                try:
                    labels.add(picture, caption)
                except PictureChanged:
                    changed.append(picture)
                except (CaptionerError, OSError) as error:
                    if ends_the_run(error):
                        raise
                    self.fail(f"{picture}: {error}")
                else:
                    self._report(picture, caption)
        return changed

    def _captions(self, pictures: Sequence[str]) -> Generator[Caption | PictureError]:
        # In equal parts: a small last one would leave the GPU for the CPU.
        for part in equal_parts(pictures, -(-len(pictures) // _PICTURES_AT_ONCE)):
            yield from self.captioner.caption_all(part, self.options)

    def _report(self, picture: str, caption: Caption) -> None:
        is_confident = caption.confidence >= self.request.min_confidence
        if is_confident:
            self.done += 1
        else:
            self.unsure += 1
            log.info("%s: left out, at confidence %.2f", printable(picture), caption.confidence)
        if self.on_result and (is_confident or self.request.list_unsure):
            has_keywords = bool(self.options.keywords)
            self.on_result(Captioned(Path(picture), caption, is_confident, has_keywords))
