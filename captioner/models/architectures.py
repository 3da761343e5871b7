"""The decoders by the name that --arch and model files use."""

from captioner.models.adaptive import Adaptive, Spatial
from captioner.models.committee import Committee
from captioner.models.decoder import Decoder, DecoderSettings
from captioner.models.mrnn import MultimodalRNN
from captioner.models.show_attend_tell import Hard, Soft
from captioner.models.show_tell import ShowTell

DECODERS: dict[str, type[Decoder]] = {
    "adaptive": Adaptive,
    "spatial": Spatial,
    "soft": Soft,
    "hard": Hard,
    "show-tell": ShowTell,
    "mrnn": MultimodalRNN,
}


def build_decoder(arch: str, settings: DecoderSettings) -> Decoder:
    members = [DECODERS[arch](settings) for _ in range(settings.members)]
    return Committee(members) if members[1:] else members[0]
