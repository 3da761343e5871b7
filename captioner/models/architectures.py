"""The decoders by the name that --arch and model files use."""

from captioner.models.adaptive import Adaptive
from captioner.models.decoder import Decoder

DECODERS: dict[str, type[Decoder]] = {"adaptive": Adaptive}
