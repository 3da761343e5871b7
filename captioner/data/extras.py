"""Formats whose libraries are large or under the GPL, and so are installed only on request."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any


@dataclass(frozen=True)
class Extra:
    format: str
    name: str
    package: str
    module: str

    @property
    def hint(self) -> str:
        return f"{self.format} needs the `{self.name}` extra: pip install {self.package}"

    @property
    def is_installed(self) -> bool:
        return find_spec(self.module) is not None

    def load(self) -> Any:
        try:
            return import_module(self.module)
        except ImportError as error:
            raise ValueError(self.hint) from error


HEIC = Extra("HEIC", "heic", "pillow-heif", "pillow_heif")
RAW = Extra("camera RAW", "raw", "rawpy", "rawpy")
JPEG_XL = Extra("JPEG XL", "jxl", "pillow-jxl-plugin", "pillow_jxl")
PARQUET = Extra("Parquet", "parquet", "pyarrow", "pyarrow")
