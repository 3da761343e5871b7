"""A table as the file of `-o`: read back when a person has changed it."""

import hashlib
import posixpath
from collections.abc import Collection, Iterator
from dataclasses import asdict
from pathlib import Path
from unicodedata import normalize

from captioner.data.picture_ids import coco_id
from captioner.errors import CaptionerError
from captioner.labels import table_formats as formats
from captioner.labels.following import stamp
from captioner.labels.label import Seen, tidy
from captioner.labels.output_file import Listed, OutputFile
from captioner.labels.view import BLANK
from captioner.outputs.results import Record, caption_record


class Table(OutputFile):
    """Between edits it keeps its lines, so that one edit costs little more than a file's copy."""

    _writer: formats.TableWriter
    _lines: dict[str, str]
    _ids: dict[str, object]
    _has_keywords: bool

    def _read_rows(self) -> dict[str, Seen]:
        rows: dict[str, Seen] = {}
        try:
            style, records = formats.read_table(self._path, self._suffix)
            for record in records:
                name = self._own_spelling(record.pop("file_name"))
                seen = self._seen(name, record)
                if rows.setdefault(name, seen) != seen:
                    raise CaptionerError(f"{self._path}: it has different rows for {name}")
        except CaptionerError as error:
            raise CaptionerError(
                f"{str(error).rstrip('.')}. It is left as it is: mend it, or name another file."
            ) from error
        if style.headings:
            self._journal.note(style=asdict(style))
        return rows

    def _own_spelling(self, written: str) -> str:
        """Other systems write a path with backslashes, or its accents apart from their letters."""
        name = posixpath.normpath(written)
        if posixpath.isabs(name) or Path(name).drive:
            name = self._names.of(name)
        if name in self.labels or (name.isascii() and "\\" not in name):
            return name
        slashed = posixpath.normpath(name.replace("\\", "/"))
        spellings = [name, slashed, normalize("NFC", slashed), normalize("NFD", slashed)]
        known = [x for x in spellings if x in self.labels]
        return (known or [x for x in spellings if stamp(self.picture(x))] or spellings)[0]

    def _seen(self, name: str, record: Record) -> Seen:
        text = tidy(record.pop(formats.text_key(self._suffix)))
        keywords = record.pop("keywords", None)
        is_ours = self.labels.get(name, BLANK).machine_texts
        cells = {
            key: value
            for key, value in record.items()
            if value != "" and not (is_ours and formats.MACHINE_KEY.fullmatch(key))
        }
        if self._suffix == ".json" and cells.get("image_id") in (coco_id(name), _derived_id(name)):
            cells.pop("image_id", None)
        return Seen(text, None if keywords is None else tuple(keywords), cells=cells or None)

    def _write_rows(
        self, partial: Path, listed: Listed, before: Listed | None, changed: Collection[str]
    ) -> None:
        if before is None or not self._update_lines({x: listed[x] for x in changed if x in listed}):
            facts = self._journal.facts
            self._has_keywords = any(shown.keywords for shown in listed.values())
            self._has_keywords |= bool(facts.get("settings", {}).get("keywords"))
            self._ids = {}
            self._give_ids(listed)
            style = formats.TableStyle(**facts.get("style") or {})
            self._writer = formats.TableWriter(self._suffix, self._records(listed), style)
            lines = map(self._writer.line, self._records(listed))
            if self.request.settings:  # no edit follows
                self._writer.write(partial, lines)
                return
            self._lines = dict(zip(listed, lines, strict=True))
        self._writer.write(partial, map(self._lines.__getitem__, listed))

    def _update_lines(self, changed: Listed) -> bool:
        """False if the other rows have to change too."""
        self._give_ids(changed)
        for (name, shown), record in zip(changed.items(), self._records(changed), strict=True):
            lacks_keywords = shown.keywords and not self._has_keywords
            if lacks_keywords or not self._writer.has_columns_for(record):
                return False
            self._lines[name] = self._writer.line(record)
        return True

    def _records(self, listed: Listed) -> Iterator[Record]:
        text_key = formats.text_key(self._suffix)
        for name, shown in listed.items():
            label = self.labels[name]
            record: Record = {"image_id": self._ids[name]} if self._ids else {}
            record["file_name"] = name
            keywords = shown.keywords if self._has_keywords else None
            caption = label.machine.as_caption() if label.machine else None
            record |= caption_record(text_key, shown.text, keywords, caption)
            if label.cells:
                record |= {key: value for key, value in label.cells.items() if key not in record}
            yield record

    def _give_ids(self, listed: Listed) -> None:
        """Each is unique. Those that a person gave come first, then the rows already there."""
        ids, labels = self._ids, self.labels
        new = [name for name in listed if name not in ids] if self._suffix == ".json" else []
        taken = set(map(str, ids.values() if new else ()))
        for name in sorted(new, key=lambda x: (not labels[x].cells, not labels[x].shown)):
            given = (labels[name].cells or {}).get("image_id")
            image_id = coco_id(name) if given is None else given
            if image_id is None or str(image_id) in taken:
                image_id = _derived_id(name)
                while str(image_id) in taken:
                    image_id += 1
            ids[name] = image_id
            taken.add(str(image_id))


def _derived_id(name: str) -> int:
    """Far above COCO's own, exact in JavaScript, and the same on every run."""
    return 2**52 + int(hashlib.sha256(name.encode()).hexdigest()[:12], 16)
