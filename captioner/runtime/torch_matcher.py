"""A model file's matcher as a torch module, and its export."""

from collections.abc import Callable

import onnx
import torch
from torch import Tensor, nn

from captioner.data.model_file import ModelFile
from captioner.errors import CaptionerError
from captioner.files import AnyPath
from captioner.models.alignment import Alignment
from captioner.models.matcher import Matcher, MatcherSettings
from captioner.models.two_branch import TwoBranch
from captioner.runtime.torch_encoder import cell_map, load_encoder
from captioner.runtime.torch_graphs import export

MATCHERS: dict[str, Callable[[MatcherSettings], Matcher]] = {
    "two-branch": TwoBranch,
    "cca": TwoBranch,
    "alignment": Alignment,
}


def load_matcher(model: ModelFile) -> Matcher:
    try:
        matcher = MATCHERS[model.header.arch](MatcherSettings(**model.header.settings))
        matcher.load_state_dict({k: torch.from_numpy(v) for k, v in model.part("network").items()})
    except (TypeError, RuntimeError) as error:
        raise CaptionerError(f"The model's weights do not fit its settings: {error}") from error
    return matcher.eval()


def untrained_matcher(like: ModelFile, encoder_folder: AnyPath | None) -> Matcher:
    """An encoder's own similarity, for the pictures or the candidate boxes that `like` sees."""
    projection = like.projection
    width = len(projection.pooled_mean)
    side, regions = (like.header.settings.get(name, 1) for name in ("side", "regions"))
    sizes = projection.grid_basis.shape[1], width, width, side, regions, width
    matcher = TwoBranch(MatcherSettings(*sizes, hidden=0, dropout=0))
    matcher.text.start_from(torch.zeros(width), torch.eye(width))
    if regions == 1:
        origin = torch.from_numpy(-projection.pooled_mean * projection.gain)
        matcher.picture.start_from(origin, torch.eye(width))
    else:
        matcher.proposer = load_matcher(like).proposer
        encoder = load_encoder(like.header.encoder, encoder_folder, {})
        matcher.picture.start_from(matcher.picture.centre, *cell_map(encoder, projection))
    return matcher


class _Method(nn.Module):
    def __init__(self, matcher: Matcher, name: str) -> None:
        super().__init__()
        self.matcher, self.name = matcher, name

    def forward(self, *inputs: Tensor) -> object:
        return getattr(self.matcher, self.name)(*inputs)


def export_see(matcher: Matcher) -> onnx.ModelProto:
    """For any number of whole pictures, or for the regions of one."""
    settings, see = matcher.settings, _Method(matcher, "see")
    if settings.regions == 1:
        examples = [torch.zeros(2, 3, settings.channels), torch.zeros(2, settings.pooled)]
        return export(see, examples, [[0, 1], [0]])
    grid = torch.zeros(1, settings.side**2, settings.channels)
    return export(see, [grid, torch.zeros(1, settings.pooled)], [[], []])


def export_read(matcher: Matcher) -> onnx.ModelProto:
    """For any number of texts, of any length."""
    length, free = (3, [0, 1]) if matcher.by_word else (1, [0])
    parts = torch.zeros(2, length, matcher.settings.text)
    return export(_Method(matcher, "read"), [parts, parts[..., 0] == 0], [free, free])
