"""Fits a model's concepts: python -m captioner.training.captioning.concept_bank MODEL FORMS DATA...

Each DATA is a set of photos with captions, of which one that is only a name is the photo's label.
FORMS has a folder of pictures for each other form. The model file is rewritten.

Shapes: P pictures, N concepts, G channels of the unit pooled vector.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from captioner.captioning.recognition import ART_FORMS, FORMS
from captioner.data.concepts import ConceptTree, listed_concepts
from captioner.data.datasets import load_dataset
from captioner.data.encoders import QUICK_TEXT
from captioner.data.english import fix_articles
from captioner.data.folders import scan_pictures
from captioner.data.listing import PictureFile
from captioner.data.model_file import ModelFile
from captioner.data.tokenizer import tokenize
from captioner.features.cache import FeatureCache
from captioner.features.text import TextCache
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.options import RuntimeOptions

_CUE_WIDTH = 64
_SHARPNESS = 110
_KEPT_PRIOR = 0.6  # of each concept's mean cosine, much of which is its wording's doing
# Faster learning gains on the labelled concepts, and loses on all the others.
_MEANS_SHARE, _OWN_RATE, _SHARED_RATE, _EPOCHS, _BATCH = 0.1, 100, 0.03, 2, 512
_PHOTO_ODDS = 3.4  # in logits: taking a photo for another form costs its whole caption
_FORM_DECAY = 1e-4
_STYLES = {
    "photo": "a photo, a photograph",
    "drawing": "a drawing, a cartoon, a pencil sketch, a vector illustration, clip art, "
    "a line drawing, a children's book illustration, digital art, an engraving",
    "painting": "a painting, a watercolor, an oil painting, an artwork, an acrylic painting, "
    "an art print",
}
_SHOWN = "dog horse frog fish butterfly man car boat flower tower lamp cup violin bird shoe bicycle"
_EXAMPLES_RIDGE, _TEXT_RIDGE, _ART_SHARPNESS = 0.5, 5, 2
_PHOTOS_CALLED_ART = 0.004
_COMMON = 40  # the pictures that a concept needs for its presence to be learnt


def prompts(tree: ConceptTree, place: int) -> list[str]:
    """What the text tower reads for a concept. Its vector is their mean."""
    concept = tree.concepts[place]
    above = [tree.concepts[x] for x in tree.lineages[place][1:]]
    kind = next((x for x in above if x.use == "said"), above[-1] if above else None)
    article = "a " * (concept.number == "count")
    name = f"{concept.name} ({concept.sense})" if concept.sense else concept.name
    texts = [f"a photo of {article}{name}.", f"{name}, a type of {kind.name}." if kind else name]
    texts += [f"a photo of {article}{x} ({concept.name})." for x in concept.synonyms]
    return list(map(fix_articles, texts))


def text_vectors(tree: ConceptTree, texts: TextCache) -> Tensor:
    """[N, G], of unit length."""
    each = [prompts(tree, place) for place in range(len(tree.concepts))]
    texts.fill([text for some in each for text in some])
    return functional.normalize(torch.tensor(np.stack([texts.read(x).mean(0) for x in each])))


def cues(vectors: Tensor) -> Tensor:
    """[N, cue channels]: the main directions of the text vectors, half-whitened."""
    left, strengths, _ = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    found: Tensor = left[:, :_CUE_WIDTH] * strengths[:_CUE_WIDTH].sqrt()
    return found / found.std()


def fit_concepts(
    tree: ConceptTree, vectors: Tensor, pictures: Tensor, named: Sequence[Sequence[int]]
) -> tuple[Tensor, Tensor]:
    """The weight [N, G] and bias [N], from text `vectors` and the concepts that `pictures` show.

    A label is met by any kind of it, so "dog" never teaches that a corgi is no corgi.
    """
    count, centre = len(vectors), pictures.mean(0)
    pictures = pictures - centre
    kinds = torch.zeros(count, count, dtype=torch.bool)
    for place, lineage in enumerate(tree.lineages):
        kinds[list(lineage), place] = True
    firsts = torch.tensor([some[0] for some in named])
    sizes = torch.bincount(firsts, minlength=count)
    shares = (sizes[firsts] + 3.0) ** -0.5
    means = torch.zeros_like(vectors).index_add(0, firsts, pictures) / (sizes[:, None] + 4)
    start = _SHARPNESS * (vectors + _MEANS_SHARE * means)
    bias = _SHARPNESS * (_KEPT_PRIOR * vectors @ centre - _MEANS_SHARE * means.square().sum(1) / 2)
    bias -= 100 * torch.tensor([concept.use == "group" for concept in tree.concepts])

    own = torch.zeros_like(vectors, requires_grad=True)
    shared = torch.zeros(len(centre), len(centre), requires_grad=True)
    rates = [{"params": [own], "lr": _OWN_RATE}, {"params": [shared], "lr": _SHARED_RATE}]
    optimizer, spread = torch.optim.SGD(rates), start - start.mean(0)
    steps = -(-len(pictures) // _BATCH)  # of equal size: a few leftovers would throw it off
    orders = (torch.randperm(len(pictures)) for _ in range(_EPOCHS))
    for batch in (x for order in orders for x in order.tensor_split(steps)):
        logits = pictures[batch] @ (start + own).T + pictures[batch] @ shared @ spread.T + bias
        is_right = torch.stack([kinds[list(named[row])].any(0) for row in batch.tolist()])
        losses = logits.logsumexp(1) - logits.masked_fill(~is_right, -1e4).logsumexp(1)
        optimizer.zero_grad()
        (losses * shares[batch] / shares.mean()).mean().backward()
        optimizer.step()
    weight = (start + own + spread @ shared.T).detach()
    weight = weight - weight.mean(0)  # changes no belief, and suits half precision
    return weight, bias - weight @ centre


def fit_forms(pictures: Tensor, forms: Tensor) -> tuple[Tensor, Tensor]:
    """Logistic regression from `pictures` [P, G] to their `forms` [P]: its weight and bias."""
    centre, scale = pictures.mean(0), 1 / pictures.std(0).norm()
    layer = torch.nn.Linear(len(centre), len(FORMS))
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=60, line_search_fn="strong_wolfe")
    balance, inputs = torch.bincount(forms).float().rsqrt(), (pictures - centre) * scale

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = functional.cross_entropy(layer(inputs), forms, balance)
        (total := total + _FORM_DECAY * layer.weight.square().sum()).backward()
        return total

    optimizer.step(loss)
    weight = layer.weight.detach() * scale
    bias = layer.bias.detach() - weight @ centre
    bias[0] += _PHOTO_ODDS
    return weight, bias


def style_vectors(texts: TextCache) -> Tensor:
    """[art forms, G]: how the text tower's vector moves from a photo of a thing to art of it."""
    each = (
        [f"{style} of a {thing}" for style in _STYLES[form].split(", ") for thing in _SHOWN.split()]
        for form in ("photo", *ART_FORMS)
    )
    vectors = torch.tensor(np.stack([texts.encode(prompts).mean(0) for prompts in each]))
    return vectors[1:] - vectors[0]


def fit_art(photos: Tensor, art: Sequence[Tensor], styles: Tensor) -> tuple[Tensor, Tensor]:
    """The logits of each art form against a photo, from examples [P, G] of each and its `styles`.

    Logistic regression knows only the styles that it has seen: of cartoons, when left out, it finds
    half. Linear discriminants, each added to the text tower's direction, find over nine in ten.
    """
    centre, covariance = photos.mean(0), photos.T.cov()

    def standardized(weight: Tensor) -> Tensor:
        return weight / (photos @ weight.T).std(0)[:, None]

    def discriminants(shifts: Tensor, ridge: float) -> Tensor:
        floor = ridge * covariance.diag().mean() * torch.eye(len(centre))
        return standardized(torch.linalg.solve(covariance + floor, shifts.T).T)

    shifts = torch.stack([examples.mean(0) for examples in art]) - centre
    weight = discriminants(shifts, _EXAMPLES_RIDGE) + discriminants(styles, _TEXT_RIDGE)
    weight = _ART_SHARPNESS * standardized(weight)
    bar = ((photos - centre) @ weight.T).amax(1).quantile(1 - _PHOTOS_CALLED_ART)
    return weight, -bar - weight @ centre


def fit_presence(pictures: Tensor, is_named: Tensor) -> tuple[Tensor, Tensor]:
    """Logistic regression from `pictures` [P, G] to `is_named` [P, things]."""
    centre, scale = pictures.mean(0), 1 / (pictures - pictures.mean(0)).std()
    weight = torch.zeros(is_named.shape[1], len(centre), requires_grad=True)
    bias = is_named.mean(0).logit().requires_grad_()
    rates = [
        {"params": [weight], "weight_decay": 1},
        {"params": [bias], "weight_decay": 0, "lr": 0.03},
    ]
    optimizer = torch.optim.AdamW(rates, 2e-3)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.65)
    for _ in range(6):
        for batch in torch.randperm(len(pictures)).tensor_split(60):
            optimizer.zero_grad()
            logits = functional.linear((pictures[batch] - centre) * scale, weight, bias)
            functional.binary_cross_entropy_with_logits(logits, is_named[batch]).backward()
            optimizer.step()
        schedule.step()
    return (weight * scale).detach(), (bias - weight @ centre * scale).detach()


def subjects(tree: ConceptTree, captions: Sequence[str]) -> list[int]:
    """The label, or else the concepts that most of the captions name, people aside."""
    captions = [text for text in captions if text.lower() in tree.names] or captions
    counts = Counter(x for text in captions for x in _named(tree, text) if not tree.is_person(x))
    return [concept for concept, count in counts.most_common() if 2 * count > len(captions)]


def _named(tree: ConceptTree, text: str) -> list[int]:
    return list(dict.fromkeys(x for name in tree.mentions(tokenize(text)) for x in name.senses))


def with_concepts(model: ModelFile, forms: Path, sets: Sequence[str]) -> ModelFile:
    torch.manual_seed(0)
    tree, projection = ConceptTree(listed_concepts()), model.projection
    cache = FeatureCache(EncoderRunner.of_file(model, "cpu", RuntimeOptions()), projection)

    def unit_vectors(files: Sequence[PictureFile]) -> Tensor:
        return torch.tensor(np.stack(cache.readable(files)))

    examples = [x for data in sets for x in load_dataset(data) if x.split in ("train", None)]
    photos = unit_vectors([x.picture for x in examples if x.picture])
    captions = [x.captions for x in examples if x.picture]
    named = [subjects(tree, texts) for texts in captions]
    tower = TextCache(model.header.encoder.entry, "cpu", None)
    vectors = text_vectors(tree, tower)
    weight, bias = fit_concepts(
        tree, vectors, photos[list(map(bool, named))], list(filter(None, named))
    )
    is_named = torch.zeros(len(photos), len(vectors), dtype=torch.bool)
    for row, texts in zip(is_named, captions, strict=True):
        mentioned = (x for text in texts for x in _named(tree, text))
        row[[above for x in mentioned for above in tree.lineages[x]]] = True
    common = (is_named.sum(0) >= _COMMON).nonzero()[:, 0]
    presence_weight, presence_bias = fit_presence(photos, is_named[:, common].float())
    folders = (scan_pictures([forms / name]).pictures for name in list(FORMS)[1:])
    groups = [photos, *(unit_vectors(list(map(Path, files))) for files in folders)]
    labels = torch.cat([torch.full([len(group)], form) for form, group in enumerate(groups)])
    form_weight, form_bias = fit_forms(torch.cat(groups), labels)
    art_weight, art_bias = fit_art(photos, groups[1 : 1 + len(ART_FORMS)], style_vectors(tower))
    parts = {"weight": weight, "bias": bias, "form_weight": form_weight, "form_bias": form_bias}
    parts |= {"art_weight": art_weight, "art_bias": art_bias}
    parts |= {"presence_weight": presence_weight, "presence_bias": presence_bias, "common": common}
    if model.header.concepts != tree.concepts:  # else its decoder has learnt the cues that it has
        parts["cues"] = cues(text_vectors(tree, TextCache(QUICK_TEXT, "cpu", None)))
    model = ModelFile(replace(model.header, concepts=tuple(tree.concepts)), model.tensors)
    return model.with_part("concepts", {name: value.numpy() for name, value in parts.items()})


if __name__ == "__main__":
    path, folder, *data = sys.argv[1:]
    with_concepts(ModelFile.load(path), Path(folder), data).save(Path(path))
