"""Prints a command's results while it is still making more."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from captioner.outputs.results import Record


class Printable(Protocol):
    @property
    def path(self) -> Path: ...

    def record(self) -> Record: ...

    def lines(self) -> str: ...


class ResultPrinter:
    """Prints results as they come: as lines, or as the items of one JSON list."""

    def __init__(self, echo: Callable[[bytes], object], *, as_json: bool) -> None:
        self._echo = echo
        self._as_json, self._has_begun = as_json, False

    def begin(self) -> None:
        if self._as_json and not self._has_begun:
            self._write("[")
        self._has_begun = True

    def show(self, result: Printable) -> None:
        comma = "," * self._has_begun
        self.begin()
        if self._as_json:
            record = {"file_name": str(result.path)} | result.record()
            self._write(f"{comma}\n{json.dumps(record)}")
        else:
            self._write(result.lines())

    def end(self) -> None:
        if self._as_json and self._has_begun:
            self._write("\n]\n")

    def _write(self, text: str) -> None:
        bars = sys.modules.get("tqdm")  # imported only if there may be a bar to step around
        if bars and sys.stdout.isatty():
            with bars.tqdm.external_write_mode():
                self._echo(os.fsencode(text))
        else:
            self._echo(os.fsencode(text))
