"""Caption pictures, train captioning models and score captions."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# Nothing leaves the machine: these libraries report usage unless told not to before their import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"

if TYPE_CHECKING:
    from captioner.errors import CaptionerError as CaptionerError

# Imported on first use, so that `import captioner` costs nothing.
_HOMES = {
    "CaptionerError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
