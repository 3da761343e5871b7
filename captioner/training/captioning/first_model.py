"""The model that a run starts from: new, or another model with room for the new words."""

from dataclasses import asdict
from functools import partial

import numpy as np
import torch
from torch import Tensor

from captioner.captioning.confidence import find_prototypes
from captioner.captioning.recognition import Recognizer
from captioner.captioning.subjects import PLACEHOLDERS
from captioner.data.encoders import SHIPPED_ENCODERS, EncoderSpec
from captioner.data.english import UNSAID_WORDS
from captioner.data.model_file import SHIPPED, Header, ModelFile, Projection
from captioner.data.vocabulary import END, Vocabulary
from captioner.evaluation.items import with_pictures
from captioner.features.cache import FeatureCache
from captioner.features.text import TextCache
from captioner.models.architectures import DECODERS, build_decoder
from captioner.models.decoder import Decoder, DecoderSettings
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.torch_decoder import load_decoder
from captioner.runtime.torch_encoder import cell_map
from captioner.training.captioning.field import with_field
from captioner.training.captioning.language import learn_language
from captioner.training.corpus import Corpus
from captioner.training.memory import require_memory
from captioner.training.recipe import Recipe


@torch.no_grad()
def first_model(
    recipe: Recipe,
    corpus: Corpus,
    encoder: EncoderRunner,
    projection: Projection,
    parent: ModelFile | None,
    texts: TextCache,
) -> ModelFile:
    wanted = recipe.text.as_written
    as_written = not corpus.is_crowd_written if wanted == "auto" else wanted
    vocabulary, habits = learn_language(corpus, recipe.text, parent, as_written=as_written)
    bank = _concept_bank(recipe, encoder.spec, parent)
    if bank and recipe.model.concepts:
        known = len(parent.header.words) if parent else 0
        unsaid = () if as_written else UNSAID_WORDS  # a user means "Japanese maple"
        new = [x for x in vocabulary.spellings[known:] if x.lower() not in unsaid]
        words = dict.fromkeys([*vocabulary.spellings[:known], *new, *PLACEHOLDERS.values()])
        vocabulary = Vocabulary(list(words), one_article=habits.one_article, as_written=as_written)
    old = load_decoder(parent) if parent else None
    settings = DecoderSettings(
        words=len(vocabulary),
        channels=projection.grid_basis.shape[1],
        pooled=len(projection.pooled_mean),
        hidden=recipe.model.hidden,
        embedding=recipe.model.embedding,
        attention=recipe.model.attention,
        dropout=recipe.model.dropout,
        has_seen_grids=bool(with_pictures(corpus.train) or (old and old.settings.has_seen_grids)),
        skips_last_cell=old.settings.skips_last_cell if old else encoder.spec.entry.masks_last_cell,
        members=recipe.model.members,
        cue=len(Recognizer(bank).cue(None)) if bank else 0,
    )
    build, captions = partial(build_decoder, recipe.arch, settings), corpus.captions
    # For each word: its logits and their gradient, the recurrent layer, and attention's terms.
    places = (encoder.spec.size // 32) ** 2 * (recipe.arch not in ("show-tell", "mrnn"))
    values = 2 * settings.words + settings.members * (settings.hidden + places * settings.attention)
    length = min(habits.max_length, sum(len(x.split()) for x in captions) // len(captions))
    require_memory(recipe, build, encoder, len(captions), length * values)
    torch.manual_seed(recipe.seed)
    decoder = build()
    if old:
        for member, before in zip(decoder.members, old.members, strict=True):
            _inherit(member, before)
    else:
        decoder.word_bias.copy_(log_frequencies(corpus, vocabulary))
        if recipe.model.word_vectors == "clip":
            prompts = [f"a photo of {word}" for word in vocabulary.words]
            wants_cells = decoder.has_two_views and encoder.spec.entry.text
            cells = cell_map(encoder.module(), projection)[0] if wants_cells else None
            decoder.start_from_word_vectors(torch.from_numpy(texts.encode(prompts)), cells)

    header = Header(
        arch=recipe.arch,
        settings=asdict(settings),
        encoder=encoder.spec,
        words=vocabulary.spellings,
        habits=habits,
        length_penalty=recipe.text.length_penalty,
        concepts=bank.header.concepts if bank else (),
        reach="all" if as_written or recipe.model.field == "all" else "none",
    )
    model = ModelFile(header, {}).with_part("encoder", parent.part("encoder") if parent else {})
    model = model.with_part("concepts", bank.part("concepts") if bank else {})
    model = model.with_part("projection", projection._asdict())
    return model.with_part("network", {k: v.numpy() for k, v in decoder.state_dict().items()})


def _concept_bank(
    recipe: Recipe, encoder: EncoderSpec, parent: ModelFile | None
) -> ModelFile | None:
    """The model whose concepts a run takes: its parent, or the shipped one of its encoder."""
    source = parent
    if recipe.model.concepts and not parent and DECODERS[recipe.arch].has_two_views:
        names = [name for name, x in SHIPPED_ENCODERS.items() if x.name == encoder.name]
        source = ModelFile.load(SHIPPED[names[0]]) if names else None
    return source if source and source.header.concepts else None


def with_pictures_known(
    model: ModelFile, recipe: Recipe, corpus: Corpus, parent: ModelFile | None, cache: FeatureCache
) -> ModelFile:
    """The model with summaries of its training pictures, by which it knows others."""
    if not (pictures := with_pictures(corpus.train)):
        return model
    model = model.with_part(
        "familiar", {"prototypes": find_prototypes(cache.sample_pooled(pictures))}
    )
    if recipe.model.field == "all" or any(x.encoder_learning_rate for x in recipe.stages):
        return model  # a tuned encoder moves every picture, and the parent could not read it
    items = [x for x in corpus.train + corpus.val if not x.is_extra]
    own = list({x.key: x for x in with_pictures(items)}.values())
    source = parent or _concept_bank(recipe, model.header.encoder, None)
    if not (own and source):
        return model
    has_text = any(x.picture is None for x in items)
    return with_field(
        model, cache.sample_pooled(own), source, is_parent=bool(parent), has_text=has_text
    )


def _inherit(decoder: Decoder, old: Decoder) -> None:
    """New words start out like the rarest old ones, a little apart from one another."""
    # A head for the extra style would no longer fit the layers under it.
    weights = {k: v for k, v in old.state_dict().items() if not k.startswith("extra_head.")}
    rare = old.word_bias <= old.word_bias.median()
    known = old.settings.words
    new_rows = old.embedding.weight[rare].mean(0) + 0.5 * decoder.embedding.weight[known:]
    weights["embedding.weight"] = torch.cat([old.embedding.weight, new_rows])
    weights["word_bias"] = torch.cat([old.word_bias, old.word_bias.median().expand(len(new_rows))])
    decoder.load_state_dict(weights)


def log_frequencies(corpus: Corpus, vocabulary: Vocabulary) -> Tensor:
    words = [word for text in corpus.captions for word in (*vocabulary.encode(text), END)]
    counts = 1 + np.bincount(words, minlength=len(vocabulary))
    return torch.from_numpy(np.log(counts / counts.mean()))
