"""TLP (Zhai et al. 2023): self-attention over schedule primitives. It never makes or lowers a schedule."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from cost_models import Programs, Task, register
from cost_models.features.alignment import AlignmentChoice
from cost_models.features.steps import one_hot_steps, step_width
from cost_models.neural.layers import Residual, padded, perceptron, segment_sum
from cost_models.neural.model import NeuralModel, NeuralSettings
from cost_models.programs.rows import Rows
from cost_models.views.primitives import longest_trace


class AttentionNetwork(nn.Module):
    """As published, without positional encoding, padding mask, dropout or layer norm.

    So a program's padding rows stay equal throughout. One is computed, and counted as often as it stands.
    """

    def __init__(self, inputs: int, rows: int) -> None:
        super().__init__()
        self.rows = self.padded_rows = rows
        """Where a trace is cut, and to what length a shorter one is padded."""
        self.encoder = perceptron(inputs, 64, 128, 256, 256)
        self.attention = nn.MultiheadAttention(256, 8, batch_first=True)
        self.residuals = nn.Sequential(Residual(256), Residual(256))
        self.head = perceptron(256, 256, 128, 64, 1, last_activation=False)
        # Through this many layers, PyTorch's default leaves little of the input, and a small data set never recovers.
        *hidden, last = (layer for layer in self.modules() if isinstance(layer, nn.Linear))
        for layer in hidden:
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
        last.weight.data /= rows

    def trunk(self, values: torch.Tensor, counts: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The distinct rows, how often each stands, and how many of them each program has."""
        places = torch.arange(min(int(counts.max()) + 1, self.rows), device=counts.device)
        copies = torch.where(
            places == counts[:, None], (self.padded_rows - counts[:, None]).clamp(min=0), places < counts[:, None]
        ).float()
        present, attention = copies > 0, self.attention
        encoded = self.encoder(padded(values, counts, len(places))[present])
        projected = functional.linear(encoded, attention.in_proj_weight, attention.in_proj_bias)
        grid = projected.new_zeros(*present.shape, projected.shape[1]).index_put_((present,), projected)
        query, key, value = grid.unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, copies.log()[:, None, None])
        rows = encoded + attention.out_proj(attended.transpose(1, 2)[present].flatten(1))
        return self.residuals(rows), copies[present], present.sum(dim=1)

    def forward(self, values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        rows, copies, distinct = self.trunk(values, counts)
        return segment_sum(self.head(rows)[:, 0] * copies, distinct)


@register("tlp")
class TLP(NeuralModel):
    views = ("primitives",)
    features_version = 2
    input_settings = ("arguments",)
    adjustable = ("rows",)
    gpu_defaults: ClassVar[Mapping[str, Any]] = {"rows": 40}

    class Settings(NeuralSettings, AlignmentChoice):
        loss: Literal["lambdarank", "logistic", "mse"] = "lambdarank"
        rows: int = Field(25, ge=1)
        arguments: Literal["raw", "log"] = "log"

    @classmethod
    def caveat(cls, settings: Any, task: Task) -> str | None:
        if (longest := longest_trace(task)) <= settings.rows:
            return None
        return f"it reads only {settings.rows} steps of traces with up to {longest}; raise rows"

    def saved_facts(self) -> dict[str, Any]:
        return {"rows": self.network.padded_rows}

    def restore_facts(self, header: dict[str, Any]) -> None:
        # Padding takes part in the attention, so more of it would change the scores of traces that did fit.
        self.network.padded_rows = header["rows"]

    def build(self) -> nn.Module:
        return AttentionNetwork(step_width(self.settings.alignment), self.settings.rows)

    def features(self, programs: Programs) -> Rows:
        return one_hot_steps(programs, self.settings.arguments == "log", self.settings.alignment)
