"""Which labels of a table or a folder of sidecars are a person's. Nothing is written."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from captioner.data.annotations.single_file import METADATA
from captioner.errors import CaptionerError
from captioner.labels.journal import journal_path
from captioner.labels.label import noticed
from captioner.labels.output_file import open_output
from captioner.labels.request import Request, SidecarKind
from captioner.labels.sidecars import open_sidecars
from captioner.labels.view import BLANK, View


def machine_labelled(source: Path, pictures: Sequence[str]) -> set[str]:
    """Those of the pictures, given by their paths, whose text in `source` is the machine's alone.

    `source` is a table, or a folder with sidecars or a metadata file. A text that no journal or
    XMP mark calls the machine's counts as a person's.
    """
    tables = [source / name for name in METADATA] if source.is_dir() else [source]
    if table := next((table for table in tables if table.is_file()), None):
        if not journal_path(table).exists():
            return set()
        with open_output(table, Request()) as view:
            return {picture for picture in pictures if _is_machines(view, picture)}
    found: set[str] = set()
    undecided = list(pictures)
    for kind in get_args(SidecarKind)[:3]:  # in the order in which `train` looks for them
        sidecars = open_sidecars(kind, undecided, Request())
        verdicts = {picture: _is_machines(sidecars, picture) for picture in undecided}
        found.update(picture for picture, verdict in verdicts.items() if verdict)
        undecided = [picture for picture, verdict in verdicts.items() if verdict is None]
    return found


def _is_machines(view: View, picture: str) -> bool | None:
    """None if the view has no text for the picture."""
    name = view.name(picture)
    try:
        seen = view.read(name)
    except CaptionerError:  # the reader of annotations names these
        return None
    if not (seen and seen.text):
        return None
    return not noticed(view.labels.get(name, BLANK), seen).own
