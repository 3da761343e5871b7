"""Downloads that survive dropped connections and damaged bytes."""

import hashlib
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import requests
from tqdm import tqdm

from captioner.data.coco.sources import Source
from captioner.errors import CaptionerError
from captioner.progress import progress

logger = logging.getLogger(__name__)

T = TypeVar("T")

RETRY_WAITS = (1.0, 2.0, 4.0, 8.0, 30.0)  # seconds
_TIMEOUT = (15, 60)  # seconds to connect, and between two reads
CHUNK = 1 << 16


class DownloadError(CaptionerError):
    """A file could not be had from its address."""


class DamagedError(Exception):
    """What arrived is not what was asked for. Another try may do better."""


def get(session: requests.Session, url: str, byte_range: str | None) -> requests.Response:
    # Ranges and checksums are about the stored bytes, so these must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"}
    if byte_range:
        headers["Range"] = f"bytes={byte_range}"
    return session.get(url, headers=headers, stream=True, timeout=_TIMEOUT)


def with_retries(attempt: Callable[[], T], url: str, reached: Callable[[], int] = int) -> T:
    """Call `attempt` until it succeeds. Failures are forgiven whenever `reached` sets a record."""
    failures, record = 0, reached()
    while True:
        try:
            return attempt()
        except (requests.RequestException, DamagedError) as error:
            if reached() > record:
                failures, record = 0, reached()
            if failures == len(RETRY_WAITS) or _is_final(error):
                raise DownloadError(f"{url}: {_cause(error)}") from error
            logger.info("%s: %s. Trying again.", url, _cause(error))
            time.sleep(RETRY_WAITS[failures])
            failures += 1


def partial_path(target: Path) -> Path:
    return target.with_name(f"{target.name}.part")


def bytes_received(target: Path) -> int:
    partial = partial_path(target)
    return partial.stat().st_size if partial.exists() else 0


def is_intact(file: Path, source: Source) -> bool:
    algorithm, _, expected = source.checksum.partition(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    bar: tqdm[None] = progress(label=f"Checking {source.name}", unit="B", total=file.stat().st_size)
    with bar, file.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
            bar.update(len(chunk))
    return digest.hexdigest() == expected


def download(url: str, source: Source, target: Path) -> None:
    """Fetch to `target`, which appears only once its checksum is right. The caller holds a lock."""
    partial = partial_path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with requests.Session() as session:
        for is_last in (False, True):  # not more often, since a try may be 13 GB
            with_retries(
                lambda: _fetch_rest(session, url, source, target),
                url,
                lambda: bytes_received(target),
            )
            if is_intact(partial, source):
                partial.replace(target)
                return
            partial.unlink()
            if not is_last:
                logger.warning("%s has the wrong checksum. Fetching it again.", source.name)
    raise DownloadError(f"{url}: the checksum was wrong twice, so the server's copy is damaged")


def _fetch_rest(session: requests.Session, url: str, source: Source, target: Path) -> None:
    start = bytes_received(target)
    if source.size and start >= source.size:
        return
    with get(session, url, f"{start}-" if start else None) as response:
        if start and response.status_code == requests.codes.range_not_satisfiable:
            return  # there is no more; the checksum will tell if that is all of it
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            start = 0  # the server ignores Range
        stated = response.headers.get("Content-Length", "")
        total = start + int(stated) if stated.isdecimal() else source.size
        if source.size and total != source.size:
            raise DamagedError(f"it has {total:,} bytes, not {source.size:,}")
        bar: tqdm[None] = progress(label=source.name, unit="B", total=total, done=start)
        with bar, partial_path(target).open("ab" if start else "wb") as file:
            for chunk in response.iter_content(CHUNK):
                bar.update(file.write(chunk))
                if source.size and file.tell() > source.size:
                    return
    if source.size and bytes_received(target) < source.size:
        raise DamagedError("the connection was dropped")


def _is_final(error: Exception) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code < 500 and error.response.status_code not in (408, 429)
    return isinstance(error, ValueError)  # a malformed address


def _cause(error: BaseException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was dropped"
    while isinstance(error, requests.ConnectionError) or type(error).__module__[:7] == "urllib3":
        if (inner := error.__cause__ or error.__context__) is None:
            break
        error = inner  # the innermost says it plainly: "Connection refused"
    return getattr(error, "strerror", None) or str(error)
