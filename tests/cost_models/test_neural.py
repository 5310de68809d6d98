import math

import numpy as np
import pytest
import torch

from cost_models.builtin.tlp import AttentionNetwork
from cost_models.neural.layers import padded
from cost_models.neural.losses import LOSSES, Labels
from cost_models.neural.training import Trainer, TrainingSet, scores_of
from cost_models.programs.rows import Rows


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
    network, counts = AttentionNetwork(rows=6), torch.tensor(counts)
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
