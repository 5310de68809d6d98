"""What a cost model is."""

import operator
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel

from cost_models.errors import ModelError
from cost_models.programs.batch import Programs
from cost_models.programs.task import Device, Task
from cost_models.settings import NoSettings

Measured = Sequence[tuple[Programs, np.ndarray]]


@dataclass(frozen=True)
class Context:
    """What a model is given to work with. `threads` is how many it may use itself."""

    seed: int
    device: Device
    threads: int


@dataclass(frozen=True)
class Use:
    """What a model is about to be used for, which decides whether a setting can act."""

    has_weights: bool
    trains: bool
    """Whether `fit` will be called."""
    searches: bool
    """Whether `update` will be."""
    on_gpu: bool


class CostModel(ABC):
    """Subclass this, write `predict`, and decorate the class with `register`. The rest is optional."""

    views: ClassVar[Sequence[str]] = ()
    Settings: ClassVar[type[BaseModel]] = NoSettings
    target_share: ClassVar[float] = 1.0
    """The share of the target device's records that `fit` gets by default, if it also gets other devices'."""
    parts: ClassVar[Sequence[str]] = ()
    """Its settings that name other models, which a run then resolves and keeps track of as it does this one."""
    adjustable: ClassVar[Sequence[str]] = ("frozen",)
    """The settings that may differ from those its weights were trained with. Its base classes' count too."""
    gpu_defaults: ClassVar[Mapping[str, Any]] = {}
    """The settings whose default is another on a GPU."""

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context

    @classmethod
    def skip_reason(cls, task: Task) -> str | None:
        """Why the model does not apply to this task. Its cells are then not run."""
        return None

    @classmethod
    def caveat(cls, settings: Any, task: Task) -> str | None:
        """What holds the model back on this task. Its cells run, and the report says it."""
        return None

    @classmethod
    def idle_settings(cls, settings: Any, use: Use) -> dict[str, str]:
        """The settings that cannot act in this use, each with the reason. Changing one is refused."""
        return {}

    @abstractmethod
    def predict(self, programs: Programs) -> np.ndarray:
        """One score a program; higher means faster, or more worth measuring. Any scale, negative included."""

    def update(self, programs: Programs, seconds: np.ndarray) -> None:  # noqa: B027
        """Learn from a round's measurements; `inf` is a failure."""

    def fit(self, train: Measured, validation: Measured) -> None:  # noqa: B027
        """Learn offline. Each pair of (programs, seconds) is from one task and device."""

    def save(self, folder: Path) -> None:  # noqa: B027
        """Write what was learnt into `folder`, which exists."""

    def load(self, folder: Path) -> None:  # noqa: B027
        """Read what `save` wrote."""

    def predict_seconds(self, programs: Programs) -> np.ndarray | None:
        """Latencies, from a model that predicts them; `evaluate` then reports their error."""
        return None

    def choose_batch(self, programs: Programs, scores: np.ndarray, count: int) -> np.ndarray:
        """The indices of the `count` programs to measure first, in order. They come in the search's own order.

        They are a round's new candidates, at least `count` of them, and `scores` are what `predict` gave them.
        """
        return np.arange(count)

    def should_measure(self, programs: Programs, scores: np.ndarray) -> bool:
        """Return False to decline these programs, and all further measuring of their task.

        The task keeps its share of a budget of trials, so the search ends sooner.
        """
        return True

    def is_guessing(self) -> bool:
        """Whether it still answers at random, for want of measurements. Reports count those trials as a warm-up."""
        return False

    def has_updated(self) -> bool:
        """Whether `update` has changed it. Reports call it learning if so, and frozen if not."""
        return type(self).update is not CostModel.update and not getattr(self.settings, "frozen", False)


def adjustable_settings(kind: type[CostModel]) -> set[str]:
    return {key for base in kind.__mro__ for key in vars(base).get("adjustable", ())}


def chooses_batches(model: CostModel) -> bool:
    return type(model).choose_batch is not CostModel.choose_batch


def why_not_learning(use: Use, is_frozen: bool) -> str | None:
    """Why a model will learn nothing from `update`, as a reason for `idle_settings`."""
    if not use.searches:
        return "nothing is learnt while it is only scored"
    return "the model is frozen, and learns only with frozen: false" if is_frozen else None


def checked_scores(model: CostModel, name: str, programs: Programs) -> np.ndarray:
    """The model's scores, refused unless they order the programs."""
    answer = model.predict(programs)
    try:
        if answer is None:
            raise TypeError
        scores = np.array(answer.tolist() if hasattr(answer, "detach") else answer, dtype=np.float64)
    except (TypeError, ValueError):
        raise ModelError(f"model {name!r} returned {type(answer).__name__}, not an array of scores") from None
    if scores.shape not in {(len(programs),), (len(programs), 1)}:
        raise ModelError(
            f"model {name!r} returned scores of shape {scores.shape} for {len(programs)} programs; "
            "predict must return one score a program"
        )
    if np.isnan(scores).any():
        raise ModelError(f"model {name!r} returned NaN for {np.isnan(scores).sum()} of {len(scores)} programs")
    return scores.reshape(-1)


def checked_order(model: CostModel, name: str, programs: Programs, scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of all the programs: first the batch that the model chooses, then the others as they came."""
    everyone = np.arange(len(programs))
    if not len(programs):
        return everyone
    answer: Any = model.choose_batch(programs, scores.copy(), min(count, len(programs)))
    try:
        chosen = [operator.index(index) for index in answer]
    except TypeError:
        raise ModelError(f"model {name!r} returned {reprlib.repr(answer)} from choose_batch, not indices") from None
    if len(np.intersect1d(chosen, everyone)) < len(chosen):
        raise ModelError(
            f"model {name!r} returned {reprlib.repr(chosen)} from choose_batch; "
            f"the indices must differ, and lie between 0 and {len(programs) - 1}"
        )
    return np.array([*chosen, *np.setdiff1d(everyone, chosen)])
