"""What a person can do to a picture's label. Each returns its copies as they were."""

from collections.abc import Sequence

from msgspec.structs import replace

from captioner.errors import CaptionerError
from captioner.labels.label import Label, Shown, counting_copy, tidy, with_own, with_votes
from captioner.labels.label_set import LabelSet, Was
from captioner.labels.view import EditedMeanwhile
from captioner.review.replacing import distinct


def set_text(labels: LabelSet, picture: str, text: str, was: Was = None) -> list[Label]:
    """An empty text hands the picture back to the machine."""
    return labels.edit(picture, lambda copies: [_reworded(x, tidy(text)) for x in copies], was)


def approve(labels: LabelSet, picture: str, was: Was = None) -> list[Label]:
    """The text and the keywords that count become a person's."""

    def approved(copies: list[Label]) -> list[Label]:
        shown = labels.showing(counting_copy(copies))
        if not shown.text:
            raise CaptionerError("It has no caption to approve.")
        return [with_votes(_reworded(x, shown.text), shown.keywords, ()) for x in copies]

    return labels.edit(picture, approved, was)


def change_keywords(
    labels: LabelSet, picture: str, add: Sequence[str], remove: Sequence[str] = ()
) -> list[Label]:
    """Others that were changed meanwhile stay so."""
    before = labels.showing(labels.get(picture)).keywords
    after = distinct((*(word for word in before if word not in remove), *add))
    added, removed = _missing(after, before), _missing(before, after)
    return labels.edit(
        picture,
        lambda copies: [replace(with_votes(x, added, removed), is_tagged=True) for x in copies],
    )


def rewrite(labels: LabelSet, picture: str, old: Shown, new: Shown) -> list[Label]:
    earlier = set_text(labels, picture, new.text, [old.text]) if new.text != old.text else []
    if new.keywords != old.keywords:
        add, remove = _missing(new.keywords, old.keywords), _missing(old.keywords, new.keywords)
        copies = change_keywords(labels, picture, add, remove)
        earlier = earlier or copies
    return earlier


def restore(
    labels: LabelSet, picture: str, before: Sequence[Label], after: Sequence[Label]
) -> list[Label]:
    """Undo the edit that made the copies `after` out of those `before`."""

    def undone(copies: list[Label]) -> list[Label]:
        if own_parts(copies) != own_parts(after):
            raise EditedMeanwhile("It was changed again meanwhile.")
        return [
            replace(
                with_own(now, then.own),
                join=then.join,
                votes=then.votes,
                is_typed_here=then.is_typed_here,
                is_tagged=then.is_tagged,
            )
            for now, then in zip(copies, before, strict=True)
        ]

    return labels.edit(picture, undone)


def own_parts(copies: Sequence[Label]) -> list[tuple[str, dict[str, int]]]:
    return [(label.own, dict(label.votes)) for label in copies]


def _missing(words: Sequence[str], among: Sequence[str]) -> list[str]:
    return [word for word in words if word not in among]


def _reworded(label: Label, text: str) -> Label:
    """A sidecar that a person typed stays theirs as a whole."""
    return with_own(label, text, is_typed_here=label.is_typed_here)
