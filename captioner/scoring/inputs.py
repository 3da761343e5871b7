"""Turns results and references, as they were read, into one caption a system for each picture."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from captioner.data.annotations import Entry, select_split
from captioner.errors import CaptionerError
from captioner.scoring.pairing import Pictures, is_plain, label
from captioner.scoring.wording import counted, listed

logger = logging.getLogger(__name__)


def merge_references(files: Mapping[str, Sequence[Entry]]) -> list[Entry]:
    """The first file's pictures, with the captions that any of the files gives them."""
    (_, first), *others = files.items()
    merged = list(first)
    for name, entries in others:
        for at, captions in _captions_by_picture(name, entries, first, Pictures(first)).items():
            merged[at] = replace(merged[at], captions=(*merged[at].captions, *captions))
    if is_plain(merged):  # a blank line is how such a file says that a picture has one fewer
        return [replace(e, captions=tuple(filter(str.strip, e.captions)) or ("",)) for e in merged]
    return merged


def line_up(
    systems: Mapping[str, Sequence[Entry]],
    references: Sequence[Entry],
    *,
    split: str | None = None,
    subset: bool = False,
    in_order: bool = False,
) -> tuple[list[Entry], dict[str, list[str]]]:
    """The reference pictures to score, and each system's captions in their order."""
    if not any(entry.captions for entry in references):
        raise CaptionerError("The references hold no captions.")
    chosen = set(map(id, references if split is None else select_split(references, split)))
    in_split = [at for at, entry in enumerate(references) if id(entry) in chosen]
    wanted = [at for at in in_split if references[at].captions]
    pictures = Pictures(references)

    found = {}
    for name, results in systems.items():
        if in_order and (is_plain(results) or is_plain(references)):
            lines = _captions_by_line(name, results, len(in_split))
            captions = dict(zip(in_split, lines.values(), strict=True))
        else:
            captions = _captions_by_picture(name, results, references, pictures)
        if bare := [label(references[at], at) for at in captions if not references[at].captions]:
            logger.warning("%s: left out %s without references.", name, listed(bare, "picture"))
        found[name] = captions
        if doubled := [label(references[at], at) for at in wanted if len(captions.get(at, ())) > 1]:
            raise CaptionerError(
                f"{name} has more than one caption for {listed(doubled, 'picture')}."
            )
        missing = [label(references[at], at) for at in wanted if not captions.get(at)]
        if missing and not subset:
            several = split is None and len({entry.split for entry in references}) > 1
            raise CaptionerError(
                f"{name} has no caption for {listed(missing, 'picture')} of the references' "
                f"{len(wanted):,}. Use --subset to score the pictures that are present"
                + (", or --split to choose a split." if several else ".")
            )
        if outside := len(captions) - len(bare) - (len(wanted) - len(missing)):
            logger.info("%s: left out %s of other splits.", name, counted(outside, "picture"))

    present = [at for at in wanted if all(captions.get(at) for captions in found.values())]
    if not present:
        raise CaptionerError("No picture has references and a caption from every system.")
    if subset:
        logger.info("Scoring %s of %s.", f"{len(present):,}", counted(len(wanted), "picture"))
    return [references[at] for at in present], {
        name: [captions[at][0] for at in present] for name, captions in found.items()
    }


def line_up_alone(
    systems: Mapping[str, Sequence[Entry]], *, split: str | None = None, subset: bool = False
) -> tuple[list[Entry], dict[str, list[tuple[str, ...]]]]:
    """Without references: the first system's pictures, and each system's captions of each."""
    (first_name, first), *others = systems.items()
    chosen = set(map(id, first if split is None else select_split(first, split)))
    found = {first_name: {at: x.captions for at, x in enumerate(first) if x.captions}}
    pictures = Pictures(first)
    for name, results in others:
        if is_plain(first) or is_plain(results):
            raise CaptionerError(f"{first_name if is_plain(first) else name} names no pictures.")
        extra = [x for x in results if x.captions and not pictures.find(x)]
        if extra and not subset:
            raise _incomplete(first_name, [label(x, 0) for x in extra])
        shared = [x for x in results if pictures.find(x)]
        captions = _captions_by_picture(name, shared, first, pictures) if shared else {}
        found[name] = {at: tuple(texts) for at, texts in captions.items()}

    wanted = sorted({at for each in found.values() for at in each if id(first[at]) in chosen})
    for name, each in found.items():
        if not subset and (missing := [label(first[at], at) for at in wanted if at not in each]):
            raise _incomplete(name, missing)
        doubled = [label(first[at], at) for at in wanted if len(each.get(at, ())) > 1]
        if doubled and others:
            raise CaptionerError(
                f"{name} has more than one caption for {listed(doubled, 'picture')}, so it can "
                "only be scored on its own."
            )
    present = [at for at in wanted if all(at in each for each in found.values())]
    if not present:
        raise CaptionerError("No picture has a caption from every system.")
    if subset and others:
        logger.info("Scoring the %s that every system has.", counted(len(present), "picture"))
    return [first[at] for at in present], {
        name: [each[at] for at in present] for name, each in found.items()
    }


def _captions_by_picture(
    name: str, results: Sequence[Entry], references: Sequence[Entry], pictures: Pictures
) -> dict[int, list[str]]:
    """The captions of the file `name`, under the positions of their pictures in `references`."""
    if is_plain(results) != is_plain(references):
        side = f"{name} has" if is_plain(results) else "The references have"
        raise CaptionerError(
            f"{side} no ids or file names, so the captions cannot be matched to their pictures. "
            "If both are in the same order, say so with --in-order."
        )
    if is_plain(results):
        return _captions_by_line(name, results, len(references))

    captions: dict[int, list[str]] = {}
    unknown, ambiguous = [], []
    for position, entry in enumerate(results):
        match pictures.find(entry) if entry.captions else None:
            case [picture]:
                captions.setdefault(picture, []).extend(entry.captions)
            case []:
                unknown.append(label(entry, position))
            case [_, _, *_]:
                ambiguous.append(label(entry, position))
    if unknown:
        raise CaptionerError(
            f"{name} names {listed(unknown, 'picture')} that the references do not have. "
            f"Theirs are named like {label(references[0], 0)}."
        )
    if ambiguous:
        raise CaptionerError(
            f"{name} has {listed(ambiguous, 'name')} that several reference pictures share."
        )
    return captions


def _captions_by_line(name: str, results: Sequence[Entry], lines: int) -> dict[int, list[str]]:
    if len(results) != lines:
        raise CaptionerError(
            f"{name} has {counted(len(results), 'line')}, but the references have {lines:,}."
        )
    return {line: list(entry.captions) for line, entry in enumerate(results)}


def _incomplete(system: str, pictures: Sequence[str]) -> CaptionerError:
    return CaptionerError(
        f"{system} has no caption for {listed(pictures, 'picture')}. "
        "Use --subset to score the pictures that every system has."
    )
