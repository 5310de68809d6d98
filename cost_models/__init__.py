"""Cost models, the batches of programs that they score, and the spaces that those come from.

The names in `__all__` are the public interface.
"""

import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from cost_models.errors import InputError

if TYPE_CHECKING:
    from cost_models.interface import Context, CostModel, Use
    from cost_models.models import register
    from cost_models.neural.model import NeuralModel
    from cost_models.programs.batch import Programs
    from cost_models.programs.rows import Rows
    from cost_models.programs.task import Device, Task
    from cost_models.resolve import create
    from cost_models.spaces import register_space
    from cost_models.spaces.space import Space
    from cost_models.trees.model import TreeModel
    from cost_models.views import register_view
    from cost_models.views.base import ScheduleView, View

# Each is imported when it is first asked for: some bring torch or LightGBM along.
_MODULES = {
    "Context": "interface",
    "CostModel": "interface",
    "Device": "programs.task",
    "NeuralModel": "neural.model",
    "Programs": "programs.batch",
    "Rows": "programs.rows",
    "ScheduleView": "views.base",
    "Space": "spaces.space",
    "Task": "programs.task",
    "TreeModel": "trees.model",
    "Use": "interface",
    "View": "views.base",
    "create": "resolve",
    "register": "models",
    "register_space": "spaces",
    "register_view": "views",
}
__all__ = [
    "Context", "CostModel", "Device", "InputError", "NeuralModel", "Programs", "Rows", "ScheduleView", "Space", "Task",
    "TreeModel", "Use", "View", "create", "for_tvm", "from_tvm", "register", "register_space", "register_view",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_MODULES[name]}:{name}")


def for_tvm(name: str, /, *, weights: str | os.PathLike[str] | None = None, seed: int = 0, **settings: Any) -> Any:
    """A registered model as a MetaSchedule `CostModel`. `weights` and the settings are as in a suite."""
    from cost_models.bridges import to_tvm

    return to_tvm.for_tvm(name, weights, seed, settings)


def from_tvm(model_class: Any, /, **arguments: Any) -> "type[CostModel]":
    """A MetaSchedule `PyCostModel` class as one to `register`. Each cell makes its own, with `arguments`."""
    from cost_models.bridges import from_tvm as wrapping

    return wrapping.from_tvm(model_class, arguments)
