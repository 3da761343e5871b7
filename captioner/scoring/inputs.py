"""Turns results and references, as they were read, into one caption a system for each picture."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from captioner.data.annotations import Entry, select_split
from captioner.errors import CaptionerError
from captioner.scoring.pairing import (
    Pictures,
    captions_by_line,
    captions_by_picture,
    is_plain,
    label,
)
from captioner.scoring.wording import counted, listed

logger = logging.getLogger(__name__)


def merge_references(files: Mapping[str, Sequence[Entry]]) -> list[Entry]:
    """The first file's pictures, with the captions that any of the files gives them."""
    (_, first), *others = files.items()
    merged = list(first)
    for name, entries in others:
        for at, captions in captions_by_picture(name, entries, first, Pictures(first)).items():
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
            lines = captions_by_line(name, results, len(in_split))
            captions = dict(zip(in_split, lines.values(), strict=True))
        else:
            captions = captions_by_picture(name, results, references, pictures)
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
