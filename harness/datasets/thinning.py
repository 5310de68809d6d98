"""Takes less of a training set: a share of one device's labels, or a pruned whole."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from harness.datasets.catalogue import operator_shapes
from harness.datasets.reading import TaskRecords

_VERY_SLOW = 10


def _keep(data: Sequence[TaskRecords], priorities: np.ndarray, share: float) -> list[TaskRecords]:
    """The `share` of all records with the highest priority. A task left with one has nothing to rank, and goes."""
    kept = np.zeros(len(priorities), dtype=bool)
    kept[np.argsort(-priorities, kind="stable")[: round(share * len(kept))]] = True
    masks = np.split(kept, np.cumsum([len(records) for records in data])[:-1])
    return [records.take(np.flatnonzero(mask)) for records, mask in zip(data, masks, strict=True) if mask.sum() > 1]


def random_share(data: Sequence[TaskRecords], share: float, rng: np.random.Generator) -> list[TaskRecords]:
    """With one generator, a larger share holds a smaller one."""
    return _keep(data, rng.random(sum(map(len, data))), share)


def _importance(data: Sequence[TaskRecords]) -> np.ndarray:
    """A task matters more the more work and time it has among its kind, and the fewer tasks have its shapes."""
    kinds = [(records.device.name, records.task.kind) for records in data]
    shapes = [(records.device.name, operator_shapes(records.task)) for records in data]
    twins = Counter(shapes)
    sizes = np.array([(records.task.flops, records.seconds.min()) for records in data])
    importance = np.array([1 / twins[shape] for shape in shapes])
    for kind in set(kinds):
        of_kind = np.array([other == kind for other in kinds])
        importance[of_kind] *= rankdata(sizes[of_kind], axis=0).mean(axis=1)
        # So that every kind of operator loses about the same share.
        importance[of_kind] /= importance[of_kind].mean()
    return importance


def prune(data: Sequence[TaskRecords], share: float, rng: np.random.Generator) -> list[TaskRecords]:
    """After Verma et al.: drop `share` of the records: failures, then very slow ones, then a weighted sample."""
    priorities = []
    for records, importance in zip(data, _importance(data), strict=True):
        valid = np.isfinite(records.seconds)
        throughput = np.divide(records.seconds.min(), records.seconds, out=np.zeros(len(records)), where=valid)
        # The largest of these keys are a sample in proportion to importance.
        keys = rng.random(len(records)) ** (1 / importance)
        # The best stays, as the other labels are relative to it.
        priorities.append(np.where(throughput < 1 / _VERY_SLOW, throughput - 1, np.maximum(keys, throughput == 1)))
    return _keep(data, np.concatenate(priorities), 1 - share)
