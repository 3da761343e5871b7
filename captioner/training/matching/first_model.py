"""The matching model that a run starts from: as close to CLIP as its architecture allows."""

from dataclasses import asdict

import torch
from torch import Tensor, nn

from captioner.data.model_file import SHIPPED, Habits, Header, ModelFile, Projection, tensor_digest
from captioner.errors import UsageError
from captioner.matching.texts import ClipText, phrase_prompt, prompts
from captioner.models.alignment import Alignment
from captioner.models.decoder import DecoderSettings
from captioner.models.matcher import Matcher, MatcherSettings
from captioner.models.regions import most_regions, region_features
from captioner.models.two_branch import TwoBranch
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.torch_encoder import cell_map
from captioner.runtime.torch_matcher import MATCHERS
from captioner.training.captioning.first_model import log_frequencies
from captioner.training.captioning.language import learn_language
from captioner.training.corpus import Corpus
from captioner.training.memory import require_memory
from captioner.training.recipe import Recipe

_SAMPLE = 10_000


@torch.no_grad()
def first_matcher(
    recipe: Recipe, corpus: Corpus, encoder: EncoderRunner, projection: Projection, clip: ClipText
) -> ModelFile:
    sizes, by_word = recipe.model, recipe.arch == "alignment"
    module = encoder.module() if sizes.regions > 1 else None  # whole pictures need no grid
    side, channels = module.raw_shape[0] if module else 1, projection.grid_basis.shape[1]
    if by_word and sizes.regions == 1:
        raise UsageError("An alignment model needs [model] regions of 2 or more.")
    if sizes.regions > most_regions(side):
        raise UsageError(f"[model] regions can be at most {most_regions(side)} on this grid.")
    width = clip(["a"]).shape[1]
    if sizes.joint > width:
        raise UsageError(f"[model] joint can be at most {width}, the text's own width.")
    words, habits, decoder = (), Habits(max_length=1), None
    if by_word:
        vocabulary, habits = learn_language(corpus, recipe.text, None)
        widths = (sizes.hidden, sizes.embedding, sizes.attention)
        decoder = DecoderSettings(len(vocabulary), sizes.joint, sizes.joint, *widths, sizes.dropout)
    settings = MatcherSettings(
        channels=channels,
        pooled=len(projection.pooled_mean),
        text=width,
        side=side,
        regions=sizes.regions,
        joint=sizes.joint,
        hidden=0 if recipe.arch == "cca" else sizes.hidden,
        dropout=sizes.dropout,
        decoder=asdict(decoder) if decoder else None,
    )
    require_memory(recipe, lambda: MATCHERS[recipe.arch](settings), encoder, len(corpus.train), 0)
    torch.manual_seed(recipe.seed)
    matcher = MATCHERS[recipe.arch](settings)
    if encoder.spec.entry.text and settings.hidden:
        texts = torch.from_numpy(clip(_sample(corpus, settings, by_word))) * width**0.5
        _start_from_clip(matcher, texts, cell_map(module, projection)[0] if module else None)
    if isinstance(matcher, Alignment):
        matcher.decoder.word_bias.copy_(log_frequencies(corpus, vocabulary))
        vectors = clip([f"a photo of {word}" for word in vocabulary.words])
        matcher.decoder.start_from_word_vectors(torch.from_numpy(vectors))

    header = Header(
        arch=recipe.arch,
        settings=asdict(settings),
        encoder=encoder.spec,
        words=vocabulary.spellings if by_word else words,
        habits=habits,
        length_penalty=recipe.text.length_penalty,
    )
    model = ModelFile(header, {}).with_part("projection", projection._asdict())
    model = model.with_part("network", {k: v.numpy() for k, v in matcher.state_dict().items()})
    learns_boxes = any(stage.objective == "boxes" and stage.epochs for stage in recipe.stages)
    return model if settings.regions == 1 or learns_boxes else _with_shipped_proposer(model)


def _sample(corpus: Corpus, settings: MatcherSettings, by_word: bool) -> list[str]:
    if settings.regions > 1 and not by_word:
        texts = [phrase_prompt(phrase.text) for item in corpus.train for phrase in item.phrases]
    else:
        most = max(len(item.captions) for item in corpus.train)
        full = (item for item in corpus.train if item.picture and 2 * len(item.captions) > most)
        texts = [p for x in full for text in x.captions for p in prompts(text, by_word=by_word)]
    texts = list(dict.fromkeys(texts)) if by_word else texts
    return texts[:: 1 + len(texts) // _SAMPLE]


def _start_from_clip(matcher: Matcher, texts: Tensor, cells: Tensor | None) -> None:
    """The joint space is the main directions of `texts` [N, X]. `cells` [X, D] leads to X."""
    centre, settings = texts.mean(0), matcher.settings
    basis = torch.eye(settings.text)  # [J, X]
    if settings.joint < settings.text:
        directions = torch.linalg.eigh((texts - centre).T @ (texts - centre)).eigenvectors
        basis = directions.flip(1).T[: settings.joint]

    def evened(weight: Tensor) -> Tensor:
        """Scaled so that inputs of unit variance give outputs of unit variance."""
        return weight * (len(weight) / weight.square().sum()).sqrt()

    if isinstance(matcher, TwoBranch):
        matcher.text.start_from(centre, basis)
        seen = basis if cells is None else evened(basis @ cells)
        width = settings.pooled if settings.regions == 1 else region_features(settings.channels)
        matcher.picture.start_from(torch.zeros(width), seen)
    elif isinstance(matcher, Alignment) and cells is not None:
        aligner = matcher.aligner
        _set(aligner.word, basis, -basis @ centre)
        _set(aligner.picture, evened(basis), torch.zeros(len(basis)))
        _set(aligner.region, evened(basis @ cells), torch.zeros(len(basis)))


def _set(layer: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    layer.weight[: len(weight)], layer.bias[: len(bias)] = weight, bias


def _with_shipped_proposer(model: ModelFile) -> ModelFile:
    """The shipped boxes, where they fit the features. Otherwise the anchors have to do."""
    shipped = ModelFile.load(SHIPPED["locate"])
    theirs, ours = (tensor_digest(x.projection._asdict()) for x in (shipped, model))
    if shipped.header.encoder != model.header.encoder or theirs != ours:
        return model
    return model.with_part("network.proposer", shipped.part("network.proposer"))
