"""The papers' equations against values worked out by hand, or by brute force."""

import math
from itertools import pairwise, product

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou, roi_align

from captioner.evaluation.localization import average_precision
from captioner.matching.boxes import Region, overlaps, rank_boxes
from captioner.matching.snippets import cut_sentence, viterbi
from captioner.matching.texts import Parts, pair_scores
from captioner.models.alignment import Embedder, max_margin_loss, sentence_scores
from captioner.models.matcher import MatcherSettings
from captioner.models.regions import Proposals, Proposer, candidates
from captioner.models.two_branch import canonical_maps, distances, ranking_loss, structure_loss
from captioner.training.matching.boxes import proposal_loss


@pytest.mark.parametrize("bonus", [0, 0.3, 1, 50])
def test_viterbi_equals_brute_force(bonus):
    chance = np.random.default_rng(0)
    for words, regions in product(range(1, 7), range(1, 5)):
        scores = chance.standard_normal((words, regions))

        def total(path, scores=scores):
            own = sum(row[region] for row, region in zip(scores, path, strict=True))
            return own + bonus * sum(a == b for a, b in pairwise(path))

        assert tuple(viterbi(scores, bonus)) == max(
            product(range(regions), repeat=words), key=total
        )


def test_snippets_are_slices_of_the_sentence():
    sentence, scores = "A dog's bowl, well-worn!", np.array([[1, 0], [3, 0], [0, 2], [0, 1.0]])
    found = [(sentence[a:b], *rest) for a, b, *rest in cut_sentence(sentence, scores, 0.5)]
    assert found == [("A dog's", 0, 2.0), ("bowl, well-worn", 1, 1.5)]
    assert len(cut_sentence(sentence, scores, 4)) == 1
    assert [x.start for x in cut_sentence("dog in a bowl", np.eye(2)[[0, 0, 0, 1]], 0)] == [0, 4]


def test_the_ranking_loss_sums_each_match_over_its_worst_negatives():
    apart = torch.tensor([[0.5, 0.9, 0.55, 0.4, 1.2], [0.3, 1.0, 0.2, 0.9, 0.9]])
    is_match = torch.tensor([[1, 1, 0, 0, 0], [0, 0, 1, 0, 0]]).bool()
    # With the margin 0.2, row 1: (0.3 + 0.15) for 0.5, (0.7 + 0.55) for 0.9. Row 2: 0.1.
    assert ranking_loss(apart, is_match, ~is_match, 0.2, 10) == pytest.approx(1.8)
    assert ranking_loss(apart, is_match, ~is_match, 0.2, 1) == pytest.approx(0.3 + 0.7 + 0.1)
    assert ranking_loss(apart, is_match, is_match & False, 0.2, 10) == 0


def test_the_structure_loss_uses_plain_distances_and_never_a_vector_itself():
    vectors = torch.tensor([[1.0, 0], [-1, 0], [0, 1]])
    assert distances(vectors, vectors)[0, 1:].tolist() == pytest.approx([2, math.sqrt(2)])
    is_neighbour = torch.tensor([[1, 1, 0], [1, 1, 0], [0, 0, 1]]).bool()
    expected = 2 * (0.1 + 2 - math.sqrt(2))
    assert structure_loss(vectors, is_neighbour, 0.1, 10) == pytest.approx(expected)


def test_a_sentence_scores_the_sum_of_its_words_best_regions():
    regions = torch.tensor([[[1.0, 0], [0, 2]], [[-1, 0], [1, 1]]])
    words = torch.tensor([[[3.0, 1], [0, 1]], [[-2, -1], [9, 9]]])
    is_word = torch.tensor([[True, True], [True, False]])
    expected = [[3 + 2, -2], [4 + 1, 2]]
    assert sentence_scores(regions, words, is_word).tolist() == expected
    parts = Parts(words[is_word].numpy(), np.array([0, 2, 3]))
    assert pair_scores(regions.numpy(), parts).tolist() == expected


def test_the_max_margin_loss_spares_a_pictures_other_sentences():
    scores, owners = torch.tensor([[3.0, 1.0, 2.5], [2.5, 0.5, 2.0]]), torch.tensor([0, 0, 1])
    wrong_pictures = 0.5 + 0.5 + 1.5
    wrong_sentences = 0.5 + 2.5 + (1.5 + 0)
    assert max_margin_loss(scores, owners, 1) == wrong_pictures + wrong_sentences


def test_the_rnn_reads_both_ways_and_ignores_padding():
    torch.manual_seed(0)
    embedder = Embedder(MatcherSettings(4, 4, 6, 2, 3, 5, 7, 0.0)).requires_grad_(False)
    for weight in embedder.parameters():
        weight.normal_(std=0.3)

    def read(words, length):
        is_word = torch.arange(words.shape[1])[None] < length
        return embedder.in_context(*embedder.alone(words), is_word)[0]

    words = torch.randn(1, 6, 6)
    assert torch.allclose(read(words, 3)[:3], read(words[:, :3], 3), atol=1e-6)
    assert not read(words, 3)[3:].any()
    for neighbour in (0, 2):
        other = words.index_fill(1, torch.tensor(neighbour), 1.0)
        assert not torch.allclose(read(other, 3)[1], read(words, 3)[1])


def test_cca_finds_the_known_correlations():
    # The views' first columns correlate by 0.3 and their second by 0.8, at unequal scales.
    covariance = torch.tensor([[4, 0, 0.6, 0], [0, 1, 0, 2.4], [0.6, 0, 1, 0], [0, 2.4, 0, 9]])
    left, right = canonical_maps(covariance, 2, 2, ridge=0, power=0)
    assert torch.allclose(left @ covariance[:2, 2:] @ right.T, torch.diag(torch.tensor([0.8, 0.3])))
    assert torch.allclose(right @ covariance[2:, 2:] @ right.T, torch.eye(2))


def test_pooling_by_shares_is_roi_align():
    grid, boxes = torch.randn(1, 49, 8), torch.tensor([[0, 0, 1, 1], [0.1, 0.3, 0.45, 0.9]])
    expected = roi_align(grid.mT.reshape(1, 8, 7, 7), [7 * boxes], 1, aligned=True).flatten(1)
    assert torch.allclose(Proposer(8, 7).pooling(boxes[None]) @ grid, expected, atol=1e-5)


def test_candidates_begin_with_the_whole_picture_and_do_not_repeat():
    [boxes] = candidates(Proposer(8, 7)(torch.randn(1, 49, 8)), 20, 0.5).detach()
    assert boxes[0].tolist() == [0, 0, 1, 1]
    assert box_iou(boxes, boxes).triu(1).max() <= 0.5
    assert np.allclose(overlaps(boxes.numpy(), boxes.numpy()), box_iou(boxes, boxes), atol=1e-6)


def test_only_a_kept_box_hides_another():
    boxes = np.array([[0, 0, 10, 1], [3, 0, 13, 1], [6, 0, 16, 1]], np.float32)
    order, is_new = rank_boxes(np.array([[3, 2, 1], [1, 3, 2]]), boxes)
    assert [row[new].tolist() for row, new in zip(order, is_new, strict=True)] == [[0, 2], [1]]


def test_average_precision_counts_a_use_that_is_never_found():
    uses = [([0.9, 0.5], [False, True]), ([0.8], [True]), ([0.7], [False])]
    assert average_precision(uses) == pytest.approx((1 / 2 + 2 / 4) / 3)


def test_a_box_in_pixels_is_never_empty():
    assert Region.scaled("", np.array([0.25, 0.5, 1, 1]), (200, 100), 0).box == (50, 50, 200, 100)
    assert Region.scaled("", np.array([0.9, 0, 1, 0.1]), (2, 2), 0).box == (1, 0, 2, 1)


def test_proposal_loss_by_hand():
    halves = torch.tensor([[[0, 0, 0.5, 1], [0.5, 0, 1, 1]]])
    proposals = Proposals(halves, torch.zeros(1, 2), None)
    truth, first = torch.tensor([[0.0, 0, 1, 1]]), torch.tensor([0])
    # The left half overlaps by 1/2, as its objectness says. The right half should have said 0.
    expected = 2 * (1 - 1 / 2) + 4 * (1 / 2) ** 2 * math.log(2)
    assert proposal_loss(proposals, truth, first, first[:, None]).item() == pytest.approx(expected)
