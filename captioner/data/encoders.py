"""Which encoder a model needs, and where its weights are."""

import hashlib
import logging
import os
from pathlib import Path

import msgspec

from captioner.errors import CaptionerError

log = logging.getLogger(__name__)

VISION_FILE = "model.safetensors"


class EncoderSpec(msgspec.Struct, frozen=True):
    """A timm CNN and the preprocessing that goes with it."""

    name: str
    sha256: str
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]


CLIP = EncoderSpec(
    name="resnet50_clip.openai",
    sha256="95feb653fcddf239530c87f2b26bf5306fd7c3c20d8a1818d4e826099f12d677",
    size=224,
    mean=(0.48145466, 0.4578275, 0.40821073),
    std=(0.26862954, 0.26130258, 0.27577711),
)
_CLIP_REVISION = "ec3d92cf63a5f9d591f0d611b736895966c73076"
CLIP_TEXT_FILES = {
    "open_clip_model.safetensors": (
        "da0baa37fb2211eee5729ab69ed587eb10d48f5b7076ceeed01552fc3d4cb4ee"
    ),
    "tokenizer.json": "72ed5c96db5729294468543e4bc75fce14ca63f58e37300290189ba1c1e52b85",
}


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def encoder_file(name: str, file_name: str, sha256: str | None, folder: Path | None) -> Path:
    """A file of the timm model `name`: from `folder` or CAPTIONER_ENCODER, else from the hub."""
    revision = _CLIP_REVISION if name == CLIP.name else "main"
    advice = (
        f"Fetch https://huggingface.co/timm/{name}/resolve/{revision}/{file_name}, put it in a "
        "folder, and name that folder with --encoder-folder or CAPTIONER_ENCODER."
    )
    if named := folder or os.environ.get("CAPTIONER_ENCODER"):
        path = Path(named) / file_name
        if not path.is_file():
            raise CaptionerError(f"{path} does not exist. {advice}")
    else:
        try:
            path = _from_hub(f"timm/{name}", file_name, revision)
        except Exception as error:  # the hub's client lets its HTTP library's errors through
            cause = str(error).partition("\n")[0]
            raise CaptionerError(f"Cannot download {name}: {cause}\n{advice}") from error
    if sha256 and file_sha256(path) != sha256:
        raise CaptionerError(f"{path} is damaged or is not from {name}: wrong SHA-256. {advice}")
    return path


def _from_hub(repository: str, file_name: str, revision: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file_name, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading %s of %s from huggingface.co, once.", file_name, repository)
    return Path(hf_hub_download(repository, file_name, revision=revision))
