"""What a person reads in the outputs and does to them, without the package's own label code."""

import csv
import io
import json
from pathlib import Path

from lxml import html

from captioner.data.xmp import Packet, Texts, open_sidecar

TABLES = ["c.csv", "c.tsv", "c.json", "c.jsonl"]


def rows(table):
    text = Path(table).read_text(encoding="utf-8-sig")
    if table.endswith(".json"):
        return json.loads(text)
    if table.endswith(".jsonl"):
        return list(map(json.loads, text.splitlines()))
    separator = max(",;\t", key=text.partition("\n")[0].count)
    return list(csv.DictReader(io.StringIO(text), delimiter=separator))


def save(table, records, *, as_excel=False):
    """`as_excel` in much of Europe: semicolons, decimal commas and a byte-order mark."""
    if table.endswith(".json"):
        Path(table).write_text(json.dumps(records, indent=2))
    elif table.endswith(".jsonl"):
        Path(table).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    else:
        separator = "\t" if table.endswith(".tsv") else ";" if as_excel else ","
        keys = {key: None for record in records for key in record} or ["file_name", "text"]
        with Path(table).open("w", encoding="utf-8" + "-sig" * as_excel, newline="") as file:
            writer = csv.DictWriter(file, keys, delimiter=separator)
            writer.writeheader()
            for record in records:
                if as_excel and "confidence" in record:
                    record = record | {"confidence": record["confidence"].replace(".", ",")}
                writer.writerow(record)


def read_sidecar(path):
    return open_sidecar(path).texts


def with_texts(content, texts):
    packet = Packet(content)
    packet.set_texts(texts)
    return packet.encoded()


def sidecar(kind, picture):
    return Path(f"{picture}.xmp") if kind == "xmp" else Path(picture).with_suffix(f".{kind}")


def shown(place):
    """Each picture's text in a table, a gallery, or the sidecars of a kind."""
    if "." not in place:
        paths = {x.as_posix(): sidecar(place, x) for x in Path().rglob("*.png")}
        return {
            name: read_sidecar(path).description if place == "xmp" else path.read_text().strip()
            for name, path in paths.items()
            if path.exists()
        }
    if not (Path(place).exists() and Path(place).stat().st_size):
        return {}
    if place.endswith(".html"):
        figures = html.fromstring(Path(place).read_bytes()).iter("figure")
        return {x.find_class("name")[0].text: x.find(".//p").text or "" for x in figures}
    return {row["file_name"]: row[_text_key(place)] for row in rows(place)}


def write(place, picture, text):
    if place == "xmp":
        path = sidecar(place, picture)
        path.write_bytes(with_texts(path.read_bytes() if path.exists() else b"", Texts(text)))
    elif "." not in place:
        sidecar(place, picture).write_text(text)
    else:
        change(place, picture, **{_text_key(place): text})


def change(table, picture, **cells):
    save(table, [row | cells if row["file_name"] == picture else row for row in rows(table)])


def flags(*places):
    return [word for x in places for word in ("-o" if "." in x else "--sidecar", x)]


def _text_key(table):
    return "caption" if table.endswith(".json") else "text"
