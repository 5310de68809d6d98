"""The base of the neural models: when they learn, and their files."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel, Field
from torch import nn

from cost_models.history import History
from cost_models.interface import Context, CostModel, Measured, Use, why_not_learning
from cost_models.neural.training import Trainer, TrainingSet, observe_columns, scores_of, zero_negligible
from cost_models.programs.batch import Programs
from cost_models.programs.rows import FEATURELESS_SCORE, Rows, signed_log
from cost_models.views import VIEWS
from cost_models.weight_files import WrongWeights, describe, reading, verify

_FILE = "network.safetensors"
_ONLINE_BATCH = 128
# Loaded weights are only nudged: a cell's few measurements would otherwise overwrite them.
_FINE_TUNING_RATE = 0.2


class NeuralSettings(BaseModel):
    loss: Literal["lambdarank", "mse", "logistic", "hinge", "log-latency"] = "lambdarank"
    frozen: bool | None = None
    """By default a model learns during a search only if it starts without weights."""
    epochs: int = Field(50, ge=1)
    batch_size: int = Field(128, ge=2)
    learning_rate: float = Field(7e-4, gt=0)
    rate_decay: bool = False
    """In offline training, the rate rises for a twentieth of the steps, and then falls in a line to 0."""
    steps_per_round: int = Field(8, ge=1)


class NeuralModel(CostModel):
    """Name a view in `views`, and write `build`. Training, online updates, saving and loading are done here."""

    Settings: ClassVar[type[BaseModel]] = NeuralSettings
    features_version: ClassVar[int] = 1
    """Raise it when the meaning of a feature changes, so that older weights are refused."""
    input_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that change what the network reads, but not its shape, so that only a header can tell them."""
    loss_by_device: ClassVar[bool] = False
    adjustable: ClassVar[Sequence[str]] = ("epochs", "batch_size", "learning_rate", "rate_decay", "steps_per_round")

    @classmethod
    def is_frozen(cls, settings: Any, has_weights: bool) -> bool:
        return has_weights if settings.frozen is None else settings.frozen

    @classmethod
    def idle_settings(cls, settings: Any, use: Use) -> dict[str, str]:
        idle: dict[str, str] = {}
        if not use.trains:
            idle |= dict.fromkeys(("epochs", "batch_size", "rate_decay"), "only offline training reads it")
        if reason := why_not_learning(use, cls.is_frozen(settings, use.has_weights)):
            idle["steps_per_round"] = reason
            if not use.trains:
                idle["learning_rate"] = reason
        return idle

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        torch.set_num_threads(context.threads)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(context.seed)
            self.network = self.build()
        self._rng = np.random.default_rng(context.seed)
        self.is_pretrained = self._has_learnt = False
        self._history = History()
        self._online = self.trainer(1, _ONLINE_BATCH)

    @abstractmethod
    def build(self) -> nn.Module:
        """A network from (all rows, rows a program) to one score a program."""

    @property
    def columns(self) -> int | None:
        """How wide the rows of its first view are."""
        return VIEWS[self.views[0]].width

    def features(self, programs: Programs) -> Rows | np.ndarray:
        """`Rows`, or an array with a row a program. By default, the signed logarithms of its first view."""
        rows = Rows.of(programs.view(self.views[0]))
        return Rows(signed_log(rows.values), rows.counts)

    def is_guessing(self) -> bool:
        return not self._has_learnt

    def has_updated(self) -> bool:
        return self._history.can_teach

    def predict(self, programs: Programs) -> np.ndarray:
        if not self._has_learnt or not len(programs):
            return self._rng.random(len(programs))
        rows = Rows.of(self.features(programs))
        scores, described = np.full(len(rows), FEATURELESS_SCORE), np.flatnonzero(rows.counts)
        if len(described):
            scores[described] = scores_of(self.network, rows.take(described))
        return scores

    def predict_seconds(self, programs: Programs) -> np.ndarray | None:
        if self.settings.loss != "log-latency":
            return None
        return np.exp(-np.maximum(self.predict(programs), -50)) / 1e3

    def update(self, programs: Programs, seconds: np.ndarray) -> None:
        if self.is_frozen(self.settings, self.is_pretrained) or not len(programs):
            return
        rows = Rows.of(self.features(programs))
        self._history.add(programs, rows, seconds)
        if not rows.counts.any():
            return
        if not self.is_pretrained:
            observe_columns(self.network, rows.take(np.flatnonzero(rows.counts)))
        if examples := self._history.examples():
            self.learn_online(TrainingSet.of(examples))
            self._has_learnt = True

    def learn_online(self, examples: TrainingSet) -> None:
        """One round's learning, from all that the search has measured."""
        self._online.refine(examples, self.settings.steps_per_round)

    def learn_offline(self, train: Measured, validation: Measured) -> None:
        if examples := self.training_set(train):
            trainer = self.trainer(_FINE_TUNING_RATE if self.is_pretrained else 1, self.settings.batch_size)
            trainer.fit(examples, self.training_set(validation), self.settings.epochs, self.settings.rate_decay)

    def fit(self, train: Measured, validation: Measured) -> None:
        if (examples := self.training_set(train)) is None:
            return
        self.network.to("cuda" if torch.cuda.is_available() else "cpu")
        if not self.is_pretrained:
            observe_columns(self.network, examples.rows)
        del examples
        self.learn_offline(train, validation)
        # A search scores on the CPU, because the GPU may be the device that is being timed.
        self.network.cpu()
        self._start_pretrained()

    def save(self, folder: Path) -> None:
        header = describe(self, self.features_version) | {"learnt": self._has_learnt} | self.saved_facts()
        header |= {key: getattr(self.settings, key) for key in ("loss", *self.input_settings)}
        # The library's own `save_file` writes for the owner alone, whatever the umask.
        content = safetensors.torch.save(self.network.state_dict(), {"tunebench": json.dumps(header)})
        (Path(folder) / _FILE).write_bytes(content)

    def load(self, folder: Path) -> None:
        path = Path(folder) / _FILE
        with reading(path), safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["tunebench"])
            # Older headers hold only these settings.
            header.setdefault("settings", {key: header.get(key) for key in ("loss", *self.input_settings)})
            verify(header, self, self.features_version)
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if _shapes(state) != _shapes(self.network.state_dict()):
                raise WrongWeights("they were trained with other settings; use the same ones")
            if not all(tensor.isfinite().all() for tensor in state.values()):
                raise ValueError("they hold NaN or infinity")
            self.network.load_state_dict(state)
            zero_negligible(self.network)
            self.restore_facts(header)
        if header["learnt"]:
            self._start_pretrained()

    def saved_facts(self) -> dict[str, Any]:
        """What belongs with the weights, beside the tensors."""
        return {}

    def restore_facts(self, header: dict[str, Any]) -> None:
        pass

    def _start_pretrained(self) -> None:
        self.is_pretrained = self._has_learnt = True
        self._history = History()
        self._online = self.trainer(_FINE_TUNING_RATE, _ONLINE_BATCH)

    def trainer(self, rate_share: float, batch_size: int) -> Trainer:
        rate = rate_share * self.settings.learning_rate
        return Trainer(self.network, self.settings.loss, rate, batch_size, self.context.seed, self.loss_by_device)

    def training_set(self, measured: Measured) -> TrainingSet | None:
        history = History()
        for programs, seconds in measured:
            history.add(programs, Rows.of(self.features(programs)), seconds)
        return TrainingSet.of(examples) if (examples := history.examples()) else None


def _shapes(state: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in state.items()}
