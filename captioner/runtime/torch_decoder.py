"""A model file's decoder as a torch module, and as the two graphs that a search calls."""

import onnx
import torch
from torch import Tensor, nn

from captioner.data.model_file import ModelFile
from captioner.errors import CaptionerError
from captioner.models.architectures import DECODERS, build_decoder
from captioner.models.decoder import Decoder, DecoderSettings, Tensors
from captioner.runtime.torch_graphs import export


def load_decoder(model: ModelFile) -> Decoder:
    header = model.header
    if header.arch not in DECODERS:
        raise CaptionerError(f"A model of the architecture {header.arch!r} cannot write captions.")
    try:
        decoder = build_decoder(header.arch, DecoderSettings(**header.settings))
        decoder.load_state_dict({k: torch.from_numpy(v) for k, v in model.part("network").items()})
    except (TypeError, RuntimeError, ZeroDivisionError) as error:
        raise CaptionerError(f"The model's weights do not fit its settings: {error}") from error
    return decoder.eval()


class Start(nn.Module):
    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, grid: Tensor, pooled: Tensor, cues: Tensor) -> Tensors:
        """The memory and then the state, in one flat tuple."""
        memory, state = self.decoder.start(
            grid, torch.cat([pooled, cues], 1) if self.decoder.settings.cue else pooled
        )
        return (*memory, *state)


class Step(nn.Module):
    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, words: Tensor, *carried: Tensor) -> Tensors:
        """From words [P, K]: log-probabilities [P, K, V], attention [P, K, C], then the state."""
        cut = len(carried) - self.decoder.state_tensors
        reading = self.decoder.read(words[..., None], carried[:cut], carried[cut:])
        log_probs = self.decoder.logits(reading.output[:, :, 0]).float().log_softmax(-1)
        return (log_probs, reading.attention[:, :, 0].float(), *reading.state)


def _example_features(decoder: Decoder) -> tuple[Tensor, Tensor]:
    return torch.zeros(2, 5, decoder.settings.channels), torch.zeros(2, decoder.settings.pooled)


def export_start(decoder: Decoder) -> onnx.ModelProto:
    cues = torch.zeros(2, decoder.settings.cue or 2)
    free_axes = [[0, 1], [0], [0] if decoder.settings.cue else [0, 1]]
    return export(Start(decoder), [*_example_features(decoder), cues], free_axes)


@torch.no_grad()
def export_step(decoder: Decoder) -> onnx.ModelProto:
    memory, state = decoder.start(*_example_features(decoder))
    words = torch.zeros(2, 3, dtype=torch.int64)
    examples = [words, *memory, *(tensor.repeat(1, 3, 1) for tensor in state)]
    # The second of three axes counts cells in the memory, and sentences in the state.
    free_axes = [[0, 1], *([0, 1] if tensor.ndim == 3 else [0] for tensor in examples[1:])]
    return export(Step(decoder), examples, free_axes)
