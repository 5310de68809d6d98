"""The contract test behind `tunebench models check`: what the search relies on in every model."""

import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cost_models.interface import Context, CostModel, ModelError, checked_scores
from cost_models.programs.batch import Programs
from cost_models.programs.task import VIEWS, Task

# Enough to pass the warm-up of TVM's model, so that a trained model is what gets checked.
_LESSONS = 56


def seed_globals(seed: int) -> None:
    """Seed the shared generators, for models that draw from them instead of from their context."""
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


class Contract:
    """Each check raises if the model breaks it. Latencies here are made up: only behaviour is checked."""

    def __init__(self, name: str, model: type[CostModel]) -> None:
        from cost_models.programs import examples

        self.name, self.model, self.device = name, model, examples.GENERIC_CPU
        self.lessons = [self._batch(make(), _LESSONS) for make in (examples.dense_task, examples.conv_task)]
        self.probes = [self._batch(examples.softmax_task(), 4), self._batch(self.lessons[0].task, 8, seed=1)]
        self.featureless = self._batch(examples.storeless_task(), 3)

    @property
    def checks(self) -> dict[str, Callable[[], None]]:
        return {
            "declares known views": self.declares_known_views,
            "scores before and after learning": self.scores,
            "empty batch": lambda: self._survives(self.lessons[0][:0], np.empty(0)),
            "single program": lambda: self._survives(self.lessons[0][:1], np.array([1e-3])),
            "all-failed batch": lambda: self._survives(self.lessons[0][:8], np.full(8, np.inf)),
            "featureless batch": lambda: self._survives(self.featureless, np.array([1e-6, 2e-6, np.inf])),
            "save and load": self.saves_and_loads,
            "one seed, one result": self.repeats,
        }

    def declares_known_views(self) -> None:
        if unknown := [view for view in self.model.views if view not in VIEWS]:
            raise ModelError(f"unknown views {unknown}; `views` is a tuple of: {', '.join(VIEWS)}")

    def scores(self) -> None:
        self._probe(self._new())
        self._probe(self._taught())

    def saves_and_loads(self) -> None:
        taught, restored = self._taught(), self._new()
        with tempfile.TemporaryDirectory() as folder:
            taught.save(Path(folder))
            restored.load(Path(folder))
            saved_nothing = not any(Path(folder).iterdir())
        # Saving is optional: a model that does not offer it has nothing to restore.
        if saved_nothing and self.model.save is CostModel.save:
            return
        if not np.allclose(self._probe(taught), self._probe(restored), rtol=1e-5, atol=1e-7):
            raise ModelError("after save and load, the scores differ")

    def repeats(self) -> None:
        if not np.array_equal(self._probe(self._taught()), self._probe(self._taught())):
            raise ModelError("two models with one seed gave different scores; draw from context.seed")

    def _batch(self, task: Task, count: int, seed: int = 0) -> Programs:
        from cost_models.spaces.space import Space

        return Programs(task, self.device, *Space(task).sample(count, np.random.default_rng(seed)))

    def _new(self) -> CostModel:
        seed_globals(0)
        return self.model(self.model.Settings(), Context(seed=0, device=self.device, threads=1))

    def _taught(self, model: CostModel | None = None) -> CostModel:
        model = model or self._new()
        for programs in self.lessons:
            seconds = 1e-3 / (1 + programs.tiles.factors[:, -1].prod(axis=1))
            model.update(programs, np.where(np.arange(len(programs)) == 3, np.inf, seconds))
        return model

    def _probe(self, model: CostModel) -> np.ndarray:
        return np.concatenate([checked_scores(model, self.name, programs) for programs in self.probes])

    def _survives(self, programs: Programs, seconds: np.ndarray) -> None:
        model = self._new()
        for _ in ("cold", "taught"):
            checked_scores(model, self.name, programs)
            model.update(programs, seconds)
            checked_scores(model, self.name, programs)
            self._probe(model)
            self._taught(model)


def check_model(name: str, model: type[CostModel]) -> dict[str, str | None]:
    """Each check's name, with its failure or None."""
    results: dict[str, str | None] = {}
    for title, check in Contract(name, model).checks.items():
        try:
            check()
            results[title] = None
        except Exception as error:
            results[title] = str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
    return results
