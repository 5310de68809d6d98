"""The `tiles` view: the decisions, joined with the loops and buffers of the main block."""

from cost_models import Programs, View
from cost_models.programs.tiles import Tiles, make_tiles


class TilesView(View):
    def compute(self, programs: Programs) -> Tiles:
        return make_tiles(programs.task, programs.sketches, programs.decisions)
