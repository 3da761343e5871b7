"""What the scores alone do not show: plain facts about a system's captions, and warnings."""

import logging
import re
from collections.abc import Sequence
from itertools import chain

from captioner.data.annotations.texts import has_markers
from captioner.scoring.wording import listed

logger = logging.getLogger(__name__)

_BREAKS_PYCOCOEVALCAP = re.compile("[\r\v\f\u2028\u2029]")
_FAR_LONGER = 1.8


def describe(candidates: Sequence[Sequence[str]]) -> dict[str, float]:
    """Mean length in tokens, share of distinct captions, words used and empty captions."""
    return {
        "length": _mean_length(candidates),
        "distinct": len(set(map(tuple, candidates))) / len(candidates),
        "vocabulary": len(set(chain.from_iterable(candidates))),
        "empty": sum(not tokens for tokens in candidates),
    }


def warn_about_text(
    source: str, texts: Sequence[str], pictures: Sequence[str], *, has_references: bool = True
) -> None:
    """`texts` holds all that `source` says of each picture."""
    broken = [name for name, x in zip(pictures, texts, strict=True) if _has_break(x)]
    if broken and has_references:
        logger.warning(
            "%s: a line break other than LF was read as a space for %s. pycocoevalcap would give "
            "other scores, because it moves every later caption to the wrong picture.",
            source,
            listed(broken, "picture"),
        )
    if marked := [name for name, x in zip(pictures, texts, strict=True) if has_markers(x)]:
        logger.warning(
            "%s: markers such as <start> and <end> are scored as words, as pycocoevalcap does, "
            "for %s. Take them out for a true score.",
            source,
            listed(marked, "picture"),
        )
    if sum(map(_is_foreign, texts)) > len(texts) / 2:
        logger.warning(
            "%s: most captions do not look English. The metrics are made for English, and text "
            "without spaces is not cut into words.",
            source,
        )


def warn_about_tokens(
    system: str,
    candidates: Sequence[Sequence[str]],
    references: Sequence[Sequence[Sequence[str]]],
    pictures: Sequence[str],
) -> None:
    if empty := [name for name, tokens in zip(pictures, candidates, strict=True) if not tokens]:
        logger.warning("%s: the caption is empty for %s.", system, listed(empty, "picture"))
    if not references:
        return
    ours, theirs = _mean_length(candidates), _mean_length(list(chain.from_iterable(references)))
    if ours >= _FAR_LONGER * theirs:
        logger.warning(
            "%s: the captions are far longer than the references (%.0f words against %.0f), which "
            "takes CIDEr towards 0 however right they are.",
            system,
            ours,
            theirs,
        )


def _has_break(text: str) -> bool:
    return not text.isprintable() and bool(_BREAKS_PYCOCOEVALCAP.search(text))


def _is_foreign(text: str) -> bool:
    return not text.isascii() and any(x.isalpha() and not x.isascii() for x in text)


def _mean_length(sentences: Sequence[Sequence[str]]) -> float:
    return sum(map(len, sentences)) / len(sentences)
