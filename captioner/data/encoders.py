"""The catalogue of encoders: what each can do, and where its files are."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from captioner.errors import CaptionerError
from captioner.files import WEIGHTS, AnyPath

log = logging.getLogger(__name__)


class EncoderSpec(msgspec.Struct, frozen=True):
    """What a model file records of its encoder."""

    name: str
    sha256: str
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def entry(self) -> "CatalogueEntry":
        """An encoder outside the catalogue is a timm CNN that can do nothing more."""
        weights = HubFile("model.safetensors", self.sha256)
        plain = CatalogueEntry(self.name, "cnn", f"timm/{self.name}", "main", weights)
        return CATALOGUE.get(self.name, plain)

    @property
    def text_entry(self) -> "CatalogueEntry":
        """Whose tower reads text for this encoder's models: its own, if it has one."""
        return self.entry if self.entry.text else QUICK_TEXT

    @property
    def calibration(self) -> Path | None:
        """For 8 bits. It holds at one size only."""
        path = WEIGHTS / f"{self.entry.calibration}.int8.xz"
        return path if self.entry.calibration and self.size == self.entry.size else None


class HubFile(NamedTuple):
    name: str
    sha256: str  # empty until the file has been seen


class TextFiles(NamedTuple):
    weights: HubFile
    tokenizer: HubFile
    width: int
    most_pieces: int
    padding: int | None = None  # the piece that fills every text up, if the tower reads padding


@dataclass(frozen=True)
class CatalogueEntry:
    name: str
    family: Literal["cnn", "clip", "siglip"]  # names its modules and its way to 8 bits
    repository: str
    revision: str
    weights: HubFile
    size: int = 224
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.5, 0.5, 0.5)
    merged_cells: int = 1  # squares of this side are averaged into one cell of the grid
    masks_last_cell: bool = False  # since it is the same for every picture
    text: TextFiles | None = None  # a tower whose vectors lie in one space with the pooled one
    calibration: str | None = None

    def spec(self, size: int | None = None) -> EncoderSpec:
        return EncoderSpec(self.name, self.weights.sha256, size or self.size, self.mean, self.std)

    def fetch(self, file: HubFile, folder: AnyPath | None) -> Path:
        """One of its files: from `folder` or CAPTIONER_ENCODER, else from the hub."""
        advice = (
            f"Fetch https://huggingface.co/{self.repository}/resolve/{self.revision}/{file.name}, "
            f"put it in FOLDER/{self.name}, and name FOLDER with --encoder-folder or "
            "CAPTIONER_ENCODER."
        )
        if named := folder or os.environ.get("CAPTIONER_ENCODER"):
            own = Path(named, self.name)
            path = (own if own.is_dir() else Path(named)) / file.name
            if not path.is_file():
                raise CaptionerError(f"{path} does not exist. {advice}")
        else:
            try:
                path = self._from_hub(file)
            except Exception as error:  # the hub's client lets its HTTP library's errors through
                cause = str(error).partition("\n")[0]
                raise CaptionerError(f"Cannot download {self.name}: {cause}\n{advice}") from error
        if file.sha256 and file_sha256(path) != file.sha256:
            raise CaptionerError(
                f"{path} is damaged or is not from {self.name}: wrong SHA-256. {advice}"
            )
        return path

    def download(self, *, text: bool) -> list[Path]:
        files = [
            self.weights,
            *((self.text.weights, self.text.tokenizer) if text and self.text else ()),
        ]
        return [self.fetch(file, None) for file in dict.fromkeys(files)]

    def _from_hub(self, file: HubFile) -> Path:
        import huggingface_hub as hub

        cached = hub.try_to_load_from_cache(self.repository, file.name, revision=self.revision)
        if isinstance(cached, str):
            return Path(cached)
        # Without a network this fails at once, where the download would retry for half a minute.
        url = hub.hf_hub_url(self.repository, file.name, revision=self.revision)
        size = hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT).size or 0
        log.info(
            "Downloading %s of %s (%.0f MB) from huggingface.co, once.",
            *(file.name, self.repository, size / 1e6),
        )
        return Path(hub.hf_hub_download(self.repository, file.name, revision=self.revision))


CLIP = CatalogueEntry(
    name="resnet50_clip.openai",
    family="clip",
    repository="timm/resnet50_clip.openai",
    revision="ec3d92cf63a5f9d591f0d611b736895966c73076",
    weights=HubFile(
        "model.safetensors", "95feb653fcddf239530c87f2b26bf5306fd7c3c20d8a1818d4e826099f12d677"
    ),
    mean=(0.48145466, 0.4578275, 0.40821073),
    std=(0.26862954, 0.26130258, 0.27577711),
    masks_last_cell=True,
    text=TextFiles(
        HubFile(
            "open_clip_model.safetensors",
            "da0baa37fb2211eee5729ab69ed587eb10d48f5b7076ceeed01552fc3d4cb4ee",
        ),
        HubFile(
            "tokenizer.json", "72ed5c96db5729294468543e4bc75fce14ca63f58e37300290189ba1c1e52b85"
        ),
        width=1024,
        most_pieces=77,
    ),
    calibration="resnet50_clip",
)
_SIGLIP_TOWERS = HubFile(
    "model.safetensors", "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8"
)
SIGLIP = CatalogueEntry(
    name="siglip-base-patch16-224",
    family="siglip",
    repository="google/siglip-base-patch16-224",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    weights=_SIGLIP_TOWERS,
    merged_cells=2,
    text=TextFiles(
        _SIGLIP_TOWERS,
        HubFile(
            "tokenizer.json", "c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920"
        ),
        width=768,
        most_pieces=64,
        padding=1,
    ),
    calibration="siglip_base",
)
QUICK_TEXT = CLIP  # its tower reads a sentence in a seventh of the time
CATALOGUE = {entry.name: entry for entry in (CLIP, SIGLIP)}
SHIPPED_ENCODERS = {"default": CLIP, "large": SIGLIP}  # by the captioner that uses each


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
