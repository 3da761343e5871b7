"""The retrieval task: each picture ranks all the captions, and each caption all the pictures."""

import numpy as np

from captioner.evaluation.job import Evaluation, Job
from captioner.evaluation.ranks import retrieval_scores


def evaluate_retrieval(job: Job) -> Evaluation:
    split = job.load_split()
    from captioner.evaluation.likelihoods import likelihood_scores  # imports torch

    scores = likelihood_scores(job.models, split, exact=job.runtime.precision == "float32")
    owners = np.arange(len(scores)).repeat([len(example.captions) for example in split.examples])
    report = job.report(split, retrieval_scores(scores, owners), f"captions:{len(owners)}")
    return Evaluation(report, split.left_out)
