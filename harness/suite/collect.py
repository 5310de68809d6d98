"""The keys that only `collect` reads."""

from typing import Annotated

from pydantic import Field

from harness.suite.values import Count, Label, Listed, Section, Share


class CollectSpec(Section):
    """Which programs `tunebench collect` measures."""

    held_out: Annotated[list[Label], Listed] = Field(default_factory=list)
    """The labels of the networks whose records are for testing only."""
    held_out_tasks: Count | None = None
    """Measure only so many of each held-out network's heaviest tasks; by default, all. The heaviest of each kind
    comes first, if it has 1% of the network's work."""
    held_out_share: float = Field(default=0.3, gt=0, lt=1)
    """The held-out networks' share of the programs."""
    random_share: Share = 0.5
    """The share of programs that are drawn at random. The suite's models propose the rest in equal parts."""
    repeat_share: Share = 0.03
    """The share of programs that are timed a second time, later, which shows how noisy the timings are."""
    tvm_share: Share = 0.5
    """The share of the random programs that come from all of TVM's choices, where the suite's space has tunebench's
    sketches. They teach a model what to avoid, and take longer to build."""
    tasks: dict[Label, Annotated[list[str], Listed]] = Field(default_factory=dict)
    """For some networks, the names of the only tasks to measure, as in `{bert_tiny: [matmul_scores1]}`. With `[]`, a
    held-out network only keeps its shapes out of training."""
    turns: Annotated[Count, Field(le=100)] = 1
    """Above 1, tasks go one after another, and each ends with all of its programs timed so often in shuffled turns."""
