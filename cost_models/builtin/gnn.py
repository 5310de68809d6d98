"""After Kaufman et al. (2021): GraphSAGE over the kernel's dataflow graph, with the tile sizes on every node."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from cost_models import Programs, register
from cost_models.features.alignment import COLUMNS_A_SIZE, AlignmentChoice, alignment_columns
from cost_models.neural.layers import ColumnScale, padded, perceptron, segment_sum, starts
from cost_models.neural.model import NeuralModel, NeuralSettings
from cost_models.programs.rows import Rows, signed_log
from cost_models.views.graph import CONFIGURATION_WIDTH, NODE_WIDTH, OPCODES, OPERANDS, TILE_SIZES

_OPCODE_WIDTH = 256
_HEADS = 4


class SageLayer(nn.Module):
    """Operands and consumers are aggregated with separate weights."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_operands, self.from_consumers = perceptron(width, width), perceptron(width, width)
        self.combine = perceptron(3 * width, width)

    def forward(self, nodes: torch.Tensor, operands: torch.Tensor, consumers: torch.Tensor) -> torch.Tensor:
        zeros = torch.zeros_like(nodes)
        upstream = zeros.index_add(0, consumers, self.from_operands(nodes).index_select(0, operands))
        downstream = zeros.index_add(0, operands, self.from_consumers(nodes).index_select(0, consumers))
        return functional.normalize(self.combine(torch.cat([nodes, upstream, downstream], dim=1)))


class GraphNetwork(nn.Module):
    def __init__(self, inputs: int, width: int, layers: int, reduction: str) -> None:
        super().__init__()
        self.width, self.reduction = width, reduction
        self.opcodes = nn.Embedding(len(OPCODES), _OPCODE_WIDTH)
        # Small at first, or its many columns would drown the tile sizes.
        nn.init.normal_(self.opcodes.weight, std=0.05)
        self.scale = ColumnScale(inputs)
        self.encoder = perceptron(_OPCODE_WIDTH + inputs, width, width)
        self.layers = nn.ModuleList(SageLayer(width) for _ in range(layers))
        if reduction == "lstm":
            self.lstm = nn.LSTM(width, width, batch_first=True)
        elif reduction == "transformer":
            self.transformer = nn.TransformerEncoderLayer(width, _HEADS, 2 * width, dropout=0, batch_first=True)
        self.head = nn.Linear(2 * width if reduction == "column-wise" else width, 1)

    def forward(self, values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        links, features = values[:, 1 : 1 + OPERANDS].long(), values[:, 1 + OPERANDS :]
        consumers, slots = (links >= 0).nonzero(as_tuple=True)
        operands = links[consumers, slots] + starts(counts)[consumers]
        nodes = self.encoder(torch.cat([self.opcodes(values[:, 0].long()), self.scale(features)], dim=1))
        for layer in self.layers:
            # Unit length leaves each column tiny, so they are brought back to about 1.
            nodes = layer(nodes, operands, consumers) * self.width**0.5
        return self.head(self._reduce(nodes, counts))[:, 0]

    def _reduce(self, nodes: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        graphs = padded(nodes, counts, int(counts.max()))
        if self.reduction == "column-wise":
            # Columns are not negative, so padding never is the maximum.
            return torch.cat([segment_sum(nodes, counts) / counts[:, None], graphs.amax(dim=1)], dim=1)
        if self.reduction == "lstm":
            return self.lstm(graphs)[0][torch.arange(len(counts)), counts - 1]
        is_padding = torch.arange(graphs.shape[1], device=counts.device) >= counts[:, None]
        attended = self.transformer(graphs, src_key_padding_mask=is_padding)
        return attended.masked_fill(is_padding[..., None], 0).sum(dim=1)


@register("gnn")
class GNN(NeuralModel):
    views = ("graph",)

    class Settings(NeuralSettings, AlignmentChoice):
        loss: Literal["logistic", "hinge", "log-latency"] = "logistic"
        reduction: Literal["column-wise", "lstm", "transformer"] = "lstm"
        width: int = Field(256, ge=_HEADS, multiple_of=_HEADS)
        layers: int = Field(3, ge=1)

    def build(self) -> nn.Module:
        inputs = NODE_WIDTH + CONFIGURATION_WIDTH + self.settings.alignment * COLUMNS_A_SIZE * TILE_SIZES
        return GraphNetwork(inputs, self.settings.width, self.settings.layers, self.settings.reduction)

    def features(self, programs: Programs) -> Rows:
        graph, count = programs.graph, len(programs)
        nodes = np.column_stack([graph.opcodes, graph.operands, signed_log(graph.features)])
        kernels = signed_log(graph.configurations)
        if self.settings.alignment:
            kernels = np.hstack([kernels, alignment_columns(graph.tile_sizes, programs.device.lanes)])
        values = np.hstack([np.tile(nodes, (count, 1)), np.repeat(kernels, len(nodes), axis=0)], dtype=np.float32)
        return Rows(values, np.full(count, len(nodes)))
