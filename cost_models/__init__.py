"""Cost models, and the batches of programs they score. The names below are the public interface."""

from cost_models.interface import Context, CostModel
from cost_models.programs.batch import Programs
from cost_models.programs.task import Device, Task
from cost_models.registry import register

__all__ = ["Context", "CostModel", "Device", "Programs", "Task", "register"]
