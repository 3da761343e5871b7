"""A loopback server with a very small COCO in the real layout, and faults to switch on.

Import `coco_server` into a test module to use it as a fixture. It substitutes the sizes, checksums
and hosts of `sources.CATALOG`, so that no test can reach the real ones.
"""

import hashlib
import io
import json
import threading
import zipfile
from collections import Counter
from dataclasses import replace
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pytest
from PIL import Image

from captioner.data.coco import sources, transfer

TRAIN, VAL, SPLIT = "zips/train2014.zip", "zips/val2014.zip", "caption_datasets.zip"
_COLOURS = ("red", "green", "blue", "orange")
_SPLITS = ["train"] * 16 + ["restval"] * 8 + ["val"] * 6 + ["test"] * 6


def picture(id_):
    image = Image.new("RGB", (64, 64), _COLOURS[id_ % 4])
    image.paste("white", (0, 0, id_, 8))
    file = io.BytesIO()
    image.save(file, "PNG" if id_ == 3 else "JPEG")  # COCO too has a PNG named .jpg
    return file.getvalue()


def karpathy_images():
    images = []
    for id_, split in enumerate(_SPLITS, 1):
        folder = "train2014" if split == "train" else "val2014"
        captions = [f"A {_COLOURS[id_ % 4]} square. \n", f"One {_COLOURS[id_ % 4]} square on paper"]
        images.append(
            {
                "filepath": folder,
                "filename": f"COCO_{folder}_{id_:012}.jpg",
                "imgid": id_ - 1,
                "cocoid": id_,
                "split": split,
                "sentences": [{"raw": text, "tokens": text.split()} for text in captions],
            }
        )
    return images[::-1]


def archive(members):
    file = io.BytesIO()
    # The real archives are ZIP64, which a low limit brings about in small ones.
    with mock.patch("zipfile.ZIP64_LIMIT", 100), zipfile.ZipFile(file, "w") as written:
        for number, (name, content) in enumerate(members.items()):
            written.writestr(name, content, (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)[number % 2])
    return file.getvalue()


@cache
def _files():
    images, files = karpathy_images(), {}
    files[SPLIT] = archive({"dataset_coco.json": json.dumps({"images": images, "dataset": "coco"})})
    pictures = {"train2014": {"train2014/": b""}, "val2014": {"val2014/": b""}}
    lavis = {"train": [], "val": [], "test": []}
    for image in images[::-1]:
        name, id_ = f"{image['filepath']}/{image['filename']}", image["cocoid"]
        pictures[image["filepath"]][name] = picture(id_)
        captions = [sentence["raw"] for sentence in image["sentences"]]
        if image["split"] in ("val", "test"):
            lavis[image["split"]].append({"image": name, "caption": captions})
        else:
            lavis["train"] += [
                {"caption": text, "image": name, "image_id": f"coco_{id_}"} for text in captions
            ]
    files |= {f"zips/{folder}.zip": archive(members) for folder, members in pictures.items()}
    return files | {f"coco_karpathy_{k}.json": json.dumps(v).encode() for k, v in lavis.items()}


class CocoServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = dict(_files())  # remove one, and it answers 404
        self.requests = []  # (path, Range header)
        self.sent = Counter()  # bytes, by path
        self.ignores_range = False
        # For each path, how many of its next answers are cut in half, spoilt, or a 503.
        self.drops, self.corruptions, self.outages = Counter(), Counter(), Counter()
        self.lock = threading.Lock()

    def catalog(self):
        def served(source):
            content, algorithm = self.files[source.path], source.checksum.partition(":")[0]
            checksum = f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"
            return replace(
                source, host=self.url, size=source.size and len(content), checksum=checksum
            )

        return sources.Catalog(
            {folder: served(source) for folder, source in sources.CATALOG.archives.items()},
            tuple(tuple(map(served, group)) for group in sources.CATALOG.splits),
        )

    def takes(self, faults, path):
        with self.lock:
            is_due = faults[path] > 0
            faults[path] -= is_due
            return is_due

    def handle_error(self, request, client_address):
        """Clients hang up on answers that they do not want."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, path, asked = self.server, self.path.lstrip("/"), self.headers["Range"]
        server.requests.append((path, asked))
        if path not in server.files:
            return self.send_error(404)
        if server.takes(server.outages, path):
            return self.send_error(503)
        body = whole = server.files[path]
        if asked and not server.ignores_range:
            first, last = asked.removeprefix("bytes=").split("-")
            first = int(first)
            if first >= len(whole):
                return self.send_error(416)
            body = whole[first : int(last) + 1 if last else None]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(whole)}")
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        half = len(body) // 2
        if server.takes(server.drops, path):
            body, self.close_connection = body[:half], True
        elif server.takes(server.corruptions, path):
            body = body[:half] + bytes([body[half] ^ 0xFF]) + body[half + 1 :]
        with server.lock:
            server.sent[path] += len(body)
        return self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def coco_server(monkeypatch, tmp_path):
    """A running CocoServer. Downloads go to its `folder`."""
    server = CocoServer()
    server.folder = tmp_path / "data" / "coco"
    monkeypatch.setattr(sources, "CATALOG", server.catalog())
    monkeypatch.setattr(transfer, "RETRY_WAITS", (0,) * len(transfer.RETRY_WAITS))
    monkeypatch.setattr(transfer, "CHUNK", 256)
    monkeypatch.setenv("CAPTIONER_DATA", str(server.folder.parent))
    monkeypatch.delenv("CAPTIONER_COCO_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
