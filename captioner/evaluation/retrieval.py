"""The retrieval task: each picture ranks all the captions, and each caption all the pictures."""

import math
from collections.abc import Sequence

import numpy as np

from captioner.arrays import Floats, Ints, chunks
from captioner.data.model_file import ModelFile
from captioner.evaluation.job import Evaluation, Job
from captioner.evaluation.split import Split
from captioner.features.text import TextCache
from captioner.matching.loading import check_job, job_of
from captioner.matching.texts import ClipText, embed_texts, pair_scores
from captioner.progress import progress
from captioner.runtime.matcher import MatcherRunner, Regions

_CUTOFFS = (1, 5, 10)
# Pictures and captions at a time. On a CPU, a step's tensors should stay in its cache.
_CPU_BLOCK, _GPU_BLOCK = (16, 64), (128, 256)


def evaluate_retrieval(job: Job) -> Evaluation:
    """A captioner ranks by log P(caption | picture) - log P(caption), as in Show and Tell."""
    if (purpose := job_of(job.models[0])) == "locate":
        check_job(job.models[0], "search")
    split = job.load_split()
    captions = [example.captions for example in split.examples]
    if purpose:
        found = matching_scores(*matcher_inputs(job, split), captions)
    else:
        scores = log_likelihoods(job.models, split, exact=job.runtime.precision == "float32")
        # P(caption) is the mean over the pictures. Without it all would prefer short captions.
        scores -= np.logaddexp.reduce(scores, 0) - math.log(len(scores))
        found = retrieval_scores(scores, _owners(captions))
    return job.result(split, found, f"captions:{sum(map(len, captions))}")


def log_likelihoods(models: Sequence[ModelFile], split: Split, *, exact: bool) -> Floats:
    """[pictures, captions]. Unless `exact`, in bfloat16 where the hardware has that."""
    import torch  # here, so that the other tasks start without it

    from captioner.runtime.prefix_tree import PrefixTree
    from captioner.runtime.torch_decoder import load_decoder
    from captioner.runtime.torch_graphs import mixed_precision

    device, pictures = split.device, range(len(split.examples))
    height, width = _CPU_BLOCK if device == "cpu" else _GPU_BLOCK
    decoders = [load_decoder(model).to(device) for model in models]
    captions = [text for example in split.examples for text in example.captions]
    encoded = [list(map(model.vocabulary.encode, captions)) for model in models]
    order = sorted(range(len(captions)), key=encoded[0].__getitem__)  # like beginnings together
    groups = chunks(order, width)
    forests = [[PrefixTree([own[c] for c in group], device) for own in encoded] for group in groups]

    scores = np.empty((len(pictures), len(captions)), np.float32)
    bar = progress(range(scores.size), label="Ranking", unit="pairs")
    with bar, torch.no_grad(), mixed_precision(device, enabled=not exact):
        for rows in chunks(pictures, height):
            starts = [
                decoder.start(*(torch.tensor(x, device=device) for x in split.features(rows, m)))
                for m, decoder in enumerate(decoders)
            ]
            for group, trees in zip(groups, forests, strict=True):
                members = zip(trees, decoders, starts, strict=True)
                words = torch.stack([tree.log_probs(d, *start) for tree, d, start in members])
                mixed = words.logsumexp(0) - math.log(len(models))  # [pictures, captions, words]
                scores[np.ix_(rows, group)] = mixed.sum(-1).cpu().numpy()
                bar.update(len(rows) * len(group))
    return scores


def matcher_inputs(job: Job, split: Split) -> tuple[MatcherRunner, ClipText, Regions]:
    from captioner.runtime.torch_matcher import load_matcher

    runner = MatcherRunner.of_module(load_matcher(job.models[0]).to(split.device), split.device)
    seen = split.map(lambda rows: zip(*runner.see(split.features(rows)), strict=True), "Matching")
    regions = Regions(*map(np.stack, zip(*seen, strict=True)))
    tower = job.models[0].header.encoder.text_entry
    return runner, TextCache(tower, split.device, job.runtime.encoder_folder).encode, regions


def matching_scores(
    runner: MatcherRunner, clip: ClipText, regions: Regions, captions: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Recall@k and median rank of each picture's captions among all of them, and the reverse."""
    texts = embed_texts(runner, clip, [text for some in captions for text in some])
    return retrieval_scores(pair_scores(regions.vectors, texts), _owners(captions))


def _owners(captions: Sequence[Sequence[str]]) -> Ints:
    return np.arange(len(captions)).repeat([len(some) for some in captions])


def retrieval_scores(scores: Floats, owners: Ints) -> dict[str, float]:
    """From `scores` [pictures, captions], where higher is better, and each caption's picture.

    A picture is ranked by the best of its own captions. A tie counts against the right answer, so
    that a model gains nothing by giving everything the same score.
    """
    is_own = owners == np.arange(len(scores))[:, None]  # [pictures, captions]
    found: dict[str, float] = {}
    for direction, ranks in [
        ("image_to_text", _ranks(scores, is_own)),
        ("text_to_image", _ranks(scores.T, is_own.T)),
    ]:
        found |= {f"{direction}_R@{k}": float((ranks <= k).mean()) for k in _CUTOFFS}
        found[f"{direction}_median_rank"] = float(np.median(ranks))
    return found


def _ranks(scores: Floats, is_right: np.typing.NDArray[np.bool_]) -> Ints:
    best = scores.max(1, where=is_right, initial=-np.inf, keepdims=True)
    ranks: Ints = 1 + (~(scores < best) & ~is_right).sum(1)  # written so that NaN ranks last
    return ranks
