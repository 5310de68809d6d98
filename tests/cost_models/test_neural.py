import math

import numpy as np
import pytest
import torch

import cost_models
from cost_models.builtin.tlp import AttentionNetwork
from cost_models.features.alignment import alignment_columns
from cost_models.neural.layers import padded
from cost_models.neural.losses import LOSSES, Labels
from cost_models.neural.training import Trainer, TrainingSet, scores_of
from cost_models.programs.rows import Rows
from cost_models.views.primitives import KINDS
from tests.support.programs import tiled


def labels(throughput, tasks=None):
    throughput = torch.tensor(throughput)
    return Labels(
        throughput,
        (1e-3 / throughput).log(),
        torch.tensor(tasks or [0] * len(throughput)),
        torch.zeros(len(throughput)),
    )


def test_lambda_rank_worked_on_paper():
    # One pair, the wrong way round by 2: discounts 1 and 1/log2(3), gains 1 and 0.
    expected = (1 - 1 / math.log2(3)) * math.log2(1 + math.exp(2))
    assert float(LOSSES["lambdarank"](torch.tensor([0.0, 2.0]), labels([1.0, 0.0]))) == pytest.approx(expected)


def test_pairwise_losses_compare_only_within_a_task():
    scores, truth = torch.tensor([0.0, 2.0, 9.0]), labels([1.0, 0.5, 0.1], [0, 0, 1])
    assert float(LOSSES["hinge"](scores, truth)) == 3
    assert float(LOSSES["logistic"](scores, truth)) == pytest.approx(math.log(1 + math.exp(2)))


def test_log_latency_ignores_failures():
    # 1 ms and 2 ms, both predicted as 1 ms.
    loss = LOSSES["log-latency"](torch.zeros(3), labels([1.0, 0.5, 0.0]))
    assert float(loss) == pytest.approx(math.log(2) ** 2 / 2, rel=1e-4)


def test_padding_keeps_the_leading_rows():
    assert padded(torch.arange(1.0, 5)[:, None], torch.tensor([3, 1]), 2)[..., 0].tolist() == [[1, 2], [4, 0]]


@pytest.mark.parametrize("counts", [[1, 3], [5, 6, 9, 2], [7]])
def test_tlp_scores_as_if_it_computed_every_padding_row(counts):
    torch.manual_seed(0)
    network, counts = AttentionNetwork(inputs=38, rows=6), torch.tensor(counts)
    values = 30 * torch.rand(int(counts.sum()), network.encoder[0].in_features)
    encoded = network.encoder(padded(values, counts, 6))
    published = network.head(network.residuals(encoded + network.attention(encoded, encoded, encoded)[0]))
    torch.testing.assert_close(network(values, counts), published.sum(dim=(1, 2)))


class Slope(torch.nn.Linear):
    def forward(self, values, counts):
        return super().forward(values)[:, 0]


def test_validation_chooses_the_epoch():
    rows = Rows(np.array([[0.0], [1.0]], dtype=np.float32), np.array([1, 1]))

    def gap(validation):
        network = Slope(1, 1)
        torch.nn.init.zeros_(network.weight)
        Trainer(network, "logistic", 0.1, 2, 0).fit(TrainingSet(rows, labels([0.5, 1.0])), validation, epochs=10)
        return np.diff(scores_of(network, rows))[0]

    assert gap(TrainingSet(rows, labels([1.0, 0.5]))) == pytest.approx(0.1, rel=0.01) and gap(None) > 0.9


@pytest.mark.parametrize(("decays", "moved"), [(False, 40), (True, 20)])
def test_a_decaying_rate_moves_the_weights_half_as_far(decays, moved):
    # Under a steady gradient, each of Adam's steps is as long as the rate.
    rows, network = Rows(np.array([[0.0], [1.0]], dtype=np.float32), np.array([1, 1])), Slope(1, 1)
    torch.nn.init.zeros_(network.weight)
    Trainer(network, "hinge", 1e-3, 2, 0).fit(TrainingSet(rows, labels([0.5, 1.0])), None, 40, decays)
    assert network.weight.item() == pytest.approx(moved * 1e-3, rel=0.01)


def test_alignment_tells_whole_vectors_from_ragged_ones():
    powers, ragged = np.hsplit(alignment_columns(np.array([[16.0, 15, 24, 1, 0]]), lanes=8), 2)
    assert powers.tolist() == [[1, -3, 0, -3, 0]] and ragged.tolist() == [[0, 2, 2, 0, 0]]


def test_a_traces_alignment_is_that_of_its_splits(tasks):
    programs = tiled(tasks["dense"], [[12, 1, 1, 1], [2, 1, 1, 12], [1, 16]])
    rows = cost_models.create("tlp", weights="none", alignment=True).features(programs).values
    is_split = rows[:, KINDS.index("Split")] == 1
    powers, ragged = np.hsplit(rows[is_split, -12:], 2)
    # The extent and the four factors of the columns, in vectors of 4.
    assert powers[1, :5].tolist() == [1, -1, -2, -2, 0] and ragged[1, :5].tolist() == [2, 0, 0, 0, 2]
    assert not rows[~is_split, -12:].any()


def test_a_graphs_tile_sizes_leave_out_their_sums_and_products(tasks):
    sizes = tiled(tasks["dense"], [[3, 1, 1, 4], [2, 1, 1, 12], [1, 16]]).graph.tile_sizes
    assert sizes[0, :4].tolist() == [0, 0, 12, 24] and sizes[0, -4:].tolist() == [0, 0, 4, 12]
