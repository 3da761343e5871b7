"""What the server answers, and to whom: a WSGI application."""

import json
import secrets
from collections.abc import Iterable
from functools import lru_cache
from http import HTTPStatus
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple, assert_never
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from msgspec import Meta, Struct

from captioner.errors import CaptionerError
from captioner.labels.following import stamp
from captioner.outputs.gallery import DOUBTFUL, STYLE, SURE, thumbnail
from captioner.review.listing import Filter
from captioner.review.replacing import Replacement, Text
from captioner.review.session import Outcome, Session

_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_SIDES = {"small": 560, "large": 1600}
_ROWS_AT_ONCE = 200
_HEADERS = [
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("Cache-Control", "no-store"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]


class _Call(Struct, tag_field="do", tag=str.lower):
    """What the page may ask for. An `id` is a picture's number."""


class Find(_Call):
    filter: Filter = Filter()


class Rows(_Call):
    ids: Annotated[list[int], Meta(max_length=_ROWS_AT_ONCE)]


class Write(_Call):
    id: int
    text: Text
    was: list[str]


class Approve(_Call):
    seen: dict[int, list[str]]


class Tag(_Call):
    id: int
    add: tuple[Text, ...] = ()
    remove: tuple[str, ...] = ()


class Preview(_Call):
    replacement: Replacement
    filter: Filter = Filter()


class Replace(_Call):
    ticket: int


class Undo(_Call):
    pass


class Redo(_Call):
    pass


class Refresh(_Call):
    pass


Call = Find | Rows | Write | Approve | Tag | Preview | Replace | Undo | Redo | Refresh


class _Answer(NamedTuple):
    status: HTTPStatus
    body: bytes
    type: str = "text/plain; charset=utf-8"
    location: str = ""


class App:
    """Everything is under /SECRET/. No part of a request is ever used as a file's path."""

    def __init__(self, session: Session, port: int) -> None:
        self._session = session
        self._hosts = {f"{x}:{port}".removesuffix(":80") for x in ("127.0.0.1", "localhost")}
        self._secret = secrets.token_urlsafe(24)
        self._invitations = [secrets.token_urlsafe(24)]
        self._files = {file.name: file for file in (*_PAGE.iterdir(), STYLE)}
        self._files[""] = self._files.pop("index.html")
        self._jpeg = lru_cache(512)(lambda path, side, _stamp: thumbnail(Path(path), side))
        self.address = f"http://127.0.0.1:{port}/{self._secret}/"
        # Other users can read a browser's command line, so it is given an address that works once.
        self.invitation = f"http://127.0.0.1:{port}/{self._invitations[0]}"

    def __call__(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        status, body, content_type, location = self._answer(request)
        headers = [*_HEADERS, ("Content-Type", content_type), ("Content-Length", str(len(body)))]
        if location:
            headers.append(("Location", location))
        start(f"{status.value} {status.phrase}", headers)
        return [body]

    def _answer(self, request: WSGIEnvironment) -> _Answer:
        host, method = request.get("HTTP_HOST"), request["REQUEST_METHOD"]
        # Another site's name may be made to lead here, and any site may send a form here.
        origin = request.get("HTTP_ORIGIN", f"http://{host}" if method == "GET" else None)
        if host not in self._hosts or origin != f"http://{host}":
            return _Answer(HTTPStatus.FORBIDDEN, b"Only the review page itself may ask.")
        given, slash, name = request["PATH_INFO"].removeprefix("/").partition("/")
        is_invited = any(_is_same(given, x) for x in self._invitations)
        if not (is_invited or _is_same(given, self._secret)):
            return _Answer(HTTPStatus.FORBIDDEN, b"Open the address that captioner review printed.")
        if is_invited or not slash:
            if is_invited:
                self._invitations = []
            return _Answer(HTTPStatus.SEE_OTHER, b"", location=f"/{self._secret}/")
        if (method, name) == ("POST", "api"):
            return self._call(request["wsgi.input"].read())
        if method == "GET" and (file := self._files.get(name)):
            return _Answer(
                HTTPStatus.OK, file.read_bytes(), f"{_TYPES[file.suffix]}; charset=utf-8"
            )
        if method == "GET" and (jpeg := self._picture(*name.partition("/")[::2])):
            return _Answer(HTTPStatus.OK, jpeg, "image/jpeg")
        return _Answer(HTTPStatus.NOT_FOUND, b"There is no such thing here.")

    def _picture(self, size: str, number: str) -> bytes | None:
        """Always encoded anew: a browser can show that, and it holds nothing but the pixels."""
        pictures = self._session.pictures
        is_known = number.isdecimal() and len(number) < 10 and int(number) < len(pictures)
        if size in _SIDES and is_known:
            picture = pictures[int(number)]
            return self._jpeg(picture, _SIDES[size], stamp(picture))
        return None

    def _call(self, body: bytes) -> _Answer:
        try:
            done = self._perform(msgspec.json.decode(body, type=Call))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            is_text = "matching regex" in str(error)
            message = "The text has a control code in it." if is_text else str(error)
            return _Answer(HTTPStatus.BAD_REQUEST, message.encode())
        except (CaptionerError, OSError) as error:
            return _Answer(HTTPStatus.CONFLICT, str(error).encode(errors="replace"))
        session = self._session
        result = self._told(done) if isinstance(done, Outcome) else done
        result["status"] = session.listing.counts() | {
            "canUndo": bool(session.undoable),
            "canRedo": bool(session.redoable),
            "places": session.places,
            "scale": [DOUBTFUL, SURE],
        }
        # Not msgspec, which refuses the file names that are not UTF-8.
        return _Answer(HTTPStatus.OK, json.dumps(result).encode(), "application/json")

    def _perform(self, call: Call) -> dict[str, Any] | Outcome:
        session = self._session
        match call:
            case Find():
                return {"ids": session.listing.find(call.filter)}
            case Rows():
                return {"rows": [session.listing.row(self._known(n)) for n in call.ids]}
            case Write():
                return session.set_text(self._known(call.id), call.text, call.was)
            case Approve():
                return session.approve({self._known(n): x for n, x in call.seen.items()})
            case Tag():
                return session.change_keywords(self._known(call.id), call.add, call.remove)
            case Preview():
                ticket, changes = session.preview(call.replacement, call.filter)
                shown = [
                    [session.listing.name(number), *msgspec.to_builtins(change)]
                    for number, change in islice(changes.items(), _ROWS_AT_ONCE)
                ]
                return {"ticket": ticket, "count": len(changes), "changes": shown}
            case Replace():
                return session.replace(call.ticket)
            case Undo():
                return session.undo()
            case Redo():
                return session.redo()
            case Refresh():
                session.refresh()
                return {}
            case _:
                assert_never(call)

    def _known(self, number: int) -> int:
        if not 0 <= number < len(self._session.pictures):
            raise msgspec.ValidationError(f"There is no picture {number}.")
        return number

    def _told(self, outcome: Outcome) -> dict[str, Any]:
        name = self._session.listing.name
        refused = islice(outcome.refused.items(), _ROWS_AT_ONCE)
        return {
            "changed": outcome.changed,
            "refused": [{"id": n, "name": name(n), "reason": reason} for n, reason in refused],
            "refusedCount": len(outcome.refused),
        }


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
