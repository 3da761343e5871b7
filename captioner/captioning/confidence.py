"""How far to trust a caption."""

import math

from captioner.captioning.search import Sentence


def confidence(sentence: Sentence) -> float:
    """The geometric mean of the words' probabilities."""
    return math.exp(sentence.log_prob / (len(sentence.words) + 1))
