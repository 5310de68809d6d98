"""The `schedules` view: TVM's postprocessed schedules, made in the model's own process."""

from typing import Any

from cost_models import Programs, View


class SchedulesView(View):
    is_costly = True

    def compute(self, programs: Programs) -> list[Any]:
        """None stands for a program that TVM rejects."""
        from cost_models.programs.scheduling import apply_to_schedules

        return apply_to_schedules(lambda schedule, _: schedule, programs.task, programs.device, programs.vectors)
