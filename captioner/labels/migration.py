"""Reads the journals of version 0.3, which held a table's records and no digests."""

import json
from collections.abc import Iterator

from captioner.labels.journal import Journal
from captioner.labels.label import Label, MachineCaption, Shown, tidy
from captioner.labels.request import settings_key
from captioner.labels.table_formats import MACHINE_KEY


def labels_of_0_3(journal: Journal, text_key: str) -> Iterator[tuple[str, Label]]:
    """A picture's size and time stand in for its digest, until it is next looked at."""
    settings = journal.facts["settings"]
    key, affixes = settings_key(settings), (settings["prefix"], settings["suffix"])
    rows = list(journal.rows_of_0_3())
    # The minimum confidence was not noted, but which captions the file left out was.
    listed = (confidence for *_, confidence, _, is_listed in rows if is_listed)
    lowest = min(listed, default=1.0) if journal.facts.get("digests") else 0
    for name, encoded, stamp, confidence, own_text, _ in rows:
        if is_withheld := own_text is None and confidence < lowest:
            journal.note(listing=[lowest, False])
        record = json.loads(encoded)
        text = tidy(record.pop(text_key))
        del record["file_name"]
        machine = None
        if own_text is None:
            others = [(x[text_key], x["confidence"]) for x in record.get("alternatives", ())]
            while (column := f"alternative_{len(others) + 1}") in record:
                others.append((record[column], record[f"{column}_confidence"]))
            machine = MachineCaption(text, confidence, key, alternatives=tuple(others))
            record = {k: value for k, value in record.items() if not MACHINE_KEY.fullmatch(k)}
            record.pop("image_id", None)
        elif own_text == "" and stamp:  # emptied by a person, and then captioned again
            machine, record = MachineCaption(text, confidence, key), {}
        label = Label(
            stamp="unknown",
            digest=stamp or "",
            machine=machine,
            history=(text,) if own_text else (),
            affixes=affixes,
            shown=None if is_withheld else Shown(text),
            is_typed_here=bool(own_text),
            cells={k: value for k, value in record.items() if value != ""} or None,
        )
        yield name, label
