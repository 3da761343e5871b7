"""From paths to a running server on loopback, and its end."""

import logging
import os
import socket
import threading
import time
import webbrowser
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from captioner.data.folders import scan_pictures
from captioner.errors import CaptionerError, UsageError
from captioner.files import AnyPath
from captioner.jobs.caption import check_outputs, ending_as_by_ctrl_c
from captioner.labels.request import SidecarKind
from captioner.review.app import App
from captioner.review.session import Session

log = logging.getLogger(__name__)

_LARGEST_REQUEST = 2_000_000  # bytes
_THREADS = 8  # more than a browser's six connections, so that no edit waits behind pictures


@dataclass(frozen=True)
class ReviewSummary:
    done: int  # pictures whose text a person wrote or approved
    left: int

    def __str__(self) -> str:
        return f"{self.done:,} written or approved, {self.left:,} left to do."


def review_files(
    paths: AnyPath | Iterable[AnyPath],
    *,
    output: AnyPath | None = None,
    sidecar: SidecarKind | None = None,
    exclude: str | Iterable[str] = (),
    port: int = 0,
    open_browser: bool = True,
    on_ready: Callable[[str], object] = print,
) -> ReviewSummary:
    """Serve the review page until Ctrl-C. `on_ready` is given its address."""
    with (
        closing(open_session(paths, output, sidecar, exclude)) as session,
        serving(session, port) as app,
        suppress(KeyboardInterrupt),
        ending_as_by_ctrl_c(),
    ):
        on_ready(app.address)
        log.info("Each change is saved at once. Ctrl-C ends the review.")
        if open_browser:  # which may not return until the browser is closed
            threading.Thread(target=webbrowser.open, args=[app.invitation], daemon=True).start()
        while True:
            time.sleep(3600)
    states = session.listing.counts()["states"]
    return ReviewSummary(states["done"], states["todo"])


def open_session(
    paths: AnyPath | Iterable[AnyPath],
    output: AnyPath | None = None,
    sidecar: SidecarKind | None = None,
    exclude: str | Iterable[str] = (),
) -> Session:
    if output is None and sidecar is None:
        raise UsageError("Say where the captions are kept: -o FILE, --sidecar KIND, or both.")
    check_outputs(output, sidecar)
    pictures = scan_pictures(paths, exclude).with_warnings()
    session = Session(pictures, None if output is None else Path(output), sidecar)
    if session.listing.counts()["states"].get("empty") == len(pictures):
        log.info("None of these pictures has a caption in %s yet.", " or ".join(session.places))
    return session


@contextmanager
def serving(session: Session, port: int = 0) -> Iterator[App]:
    """In threads of its own, until the block ends."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise CaptionerError(f"Cannot use port {port}: {os.strerror(error.errno or 0)}.") from error
    app = App(session, listener.getsockname()[1])
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # pictures do wait their turn
    channels: dict[int, Any] = {}
    server: Any = create_server(
        app, channels, sockets=[listener], threads=_THREADS, max_request_body_size=_LARGEST_REQUEST
    )
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield app
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()
