"""`evaluate`."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from cost_models.interface import checked_scores
from harness.analysis import accuracy
from harness.analysis.accuracy import Scored
from harness.datasets.reading import TaskRecords, data_digest, read_data
from harness.datasets.splits import Split, split_data
from harness.errors import InputError
from harness.models.planning import IMPORT_SECONDS, try_weights
from harness.offline.choices import Choice, choose
from harness.offline.model import OfflineModel, preloads, programs_of, run_offline, trainable
from harness.offline.selection import Selection
from harness.report.evaluation import Accuracy, Evaluation, Ranking
from harness.workers import ForkServer, WorkerFailure, fork_server

_SPEED_SECONDS = 2
_SPEED_BATCH = 128
_WARM_UP_BATCH = 8


def _ranking(tasks: Sequence[Scored]) -> Ranking:
    return Ranking(
        top1=accuracy.top_k_score(tasks, 1),
        top5=accuracy.top_k_score(tasks, 5),
        top1_slowdown=accuracy.top_k_slowdown(tasks, 1),
        top5_slowdown=accuracy.top_k_slowdown(tasks, 5),
        pairwise_accuracy=accuracy.pairwise_accuracy(tasks),
        kendall_tau=accuracy.kendall_tau(tasks),
    )


def _speed(offline: OfflineModel, test: Sequence[TaskRecords]) -> float:
    """With no cache, as in a search."""
    offline.model.predict(programs_of(test[0], offline.uncached)[:_WARM_UP_BATCH])
    scored, started = 0, time.perf_counter()
    for records in test:
        scored += len(offline.model.predict(programs_of(records, offline.uncached)[:_SPEED_BATCH]))
        if time.perf_counter() - started > _SPEED_SECONDS:
            break
    return scored / (time.perf_counter() - started)


def _score(offline: OfflineModel, test: list[TaskRecords], train: list[TaskRecords]) -> Accuracy:
    if train:
        offline.fit(train)
    scores, predicted = [], []
    for programs in offline.batches(test, "scoring"):
        scores.append(checked_scores(offline.model, offline.name, programs))
        predicted.append(offline.model.predict_seconds(programs))
    pairs = list(zip(scores, test, strict=True))
    latencies = [seconds for seconds in predicted if seconds is not None]
    measured = np.concatenate([records.seconds for records in test])
    return Accuracy(
        model=offline.name,
        **dict(_ranking([Scored(own, r.seconds, sum(r.networks.values())) for own, r in pairs])),
        mape=accuracy.mean_absolute_percentage_error(np.concatenate(latencies), measured) if latencies else None,
        programs_per_second=_speed(offline, test),
        networks={
            label: _ranking([Scored(own, r.seconds, r.networks[label]) for own, r in pairs if label in r.networks])
            for label in sorted({label for records in test for label in records.networks})
        },
    )


def _seen_tasks(
    choice: Choice, test: list[TaskRecords], data: list[TaskRecords], split: Split | None, seed: int
) -> int:
    """Test tasks that the weights were trained on. Under a split, any is an error."""
    card = choice.model.card
    if card is None or (split and (card.split, card.seed, card.data_digest) == (str(split), seed, data_digest(data))):
        return 0
    seen = sum(records.name in card.tasks for records in test)
    if seen and split:
        weights = choice.model.weights or choice.model.label
        raise InputError(
            f"the test set overlaps the training data of {weights} in {seen} task(s); "
            "train with the same --data, --split and --seed"
        )
    return seen


def _evaluate_one(
    choice: Choice, train: list[TaskRecords], test: list[TaskRecords], source: str, seed: int, workers: ForkServer
) -> Accuracy:
    model = choice.model
    try:
        obstacle = model.weights_name and workers.call(try_weights, model, test[0].device, timeout=IMPORT_SECONDS)
        needs_training = choice.inspection.can_train and not model.weights
        if needs_training and not train:
            obstacle = f"it has no weights; give --weights {model.label}=DIR, or a --split to train on"
        train = train if needs_training else []
        if obstacle := model.lacking_view([records.task for records in (*train, *test)], source) or obstacle:
            return Accuracy(model=model.label, status="not_applicable", error=obstacle)
        device = min(test, key=lambda records: records.device.name).device
        if train:
            train, target, _ = Selection().select(train, choice.inspection.target_share, seed, lambda _: None)
            device = next(records.device for records in train if records.device.name == target)
        return run_offline(_score, model, test, device, seed, workers, train)
    except WorkerFailure as failure:
        return Accuracy(model=model.label, status="failed", error=str(failure).removeprefix("ModelError: "))


def _agreement(test: Sequence[TaskRecords]) -> tuple[int, float | None]:
    """How many programs were timed twice, and how well the second timings order the first."""
    twice = [records.take(np.flatnonzero(np.isfinite(records.repeated_seconds))) for records in test]
    return sum(map(len, twice)), accuracy.pairwise_accuracy([Scored(-r.repeated_seconds, r.seconds) for r in twice])


def evaluate(
    names: Sequence[str],
    paths: Sequence[Path],
    plugins: Sequence[Path],
    assignments: Sequence[str],
    weights: Sequence[str],
    split: Split | None,
    seed: int,
    say: Callable[[str], None],
) -> Evaluation:
    data = read_data(paths)
    train, test = split_data(data, split, seed) if split else ([], data)
    test = [records.valid() for records in test]
    if not (test := [records for records in test if len(records) > 1]):
        raise InputError("the test set is empty: no task in it has two valid programs to rank")
    with fork_server(preloads(data)) as workers:
        choices = choose(names, plugins, assignments, weights, workers, shipped=split is None)
        if train and any(choice.inspection.can_train and not choice.model.weights for choice in choices):
            train = trainable(train, say)
        seen = [_seen_tasks(choice, test, data, split, seed) for choice in choices]
        results = [_evaluate_one(choice, train, test, ", ".join(map(str, paths)), seed, workers) for choice in choices]
    repeats, agreement = _agreement(test)
    return Evaluation(
        models=[result.model_copy(update={"seen_tasks": count}) for result, count in zip(results, seen, strict=True)],
        split=str(split) if split else None,
        tasks=len(test),
        programs=sum(map(len, test)),
        repeats=repeats,
        agreement=agreement,
    )
