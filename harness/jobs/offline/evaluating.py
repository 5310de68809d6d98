"""`evaluate`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cost_models.interface import checked_scores
from cost_models.resolve import SHIPPED, Resolver
from harness.analysis import accuracy
from harness.analysis.accuracy import METRICS, Scored
from harness.datasets.origins import origins_of
from harness.datasets.reading import TaskRecords, read_data
from harness.datasets.splits import Split, split_data
from harness.errors import InputError
from harness.jobs.offline.choices import choose
from harness.jobs.offline.leaks import had_this_split, training_data, unseen_tasks
from harness.jobs.offline.model import OfflineModel, run_offline
from harness.jobs.offline.selection import Selection, trainable
from harness.jobs.offline.speed import programs_per_second
from harness.measure.supervisor import JobFailure
from harness.plugin_loading import find_plugins
from harness.report.evaluation import Accuracy, Evaluation, Ranking
from harness.scoring.executor import preload_scheduling
from harness.scoring.inspection import InspectedModel
from harness.scoring.planning import damage_to_weights, skip_reason
from harness.system.workers import ForkServer, WorkerFailure, fork_server


@dataclass(frozen=True)
class _Answers:
    """Of one model, after one training if it had any."""

    scores: list[np.ndarray]
    mape: float | None
    programs_per_second: float


def _answer(test: list[TaskRecords], train: list[TaskRecords], offline: OfflineModel) -> _Answers:
    if train:
        offline.fit(train)
    scores, predicted = [], []
    for programs in offline.batches(test, "scoring"):
        scores.append(checked_scores(offline.model, offline.name, programs))
        predicted.append(offline.model.predict_seconds(programs))
    latencies, measured = [own for own in predicted if own is not None], np.concatenate([r.seconds for r in test])
    mape = accuracy.mean_absolute_percentage_error(np.concatenate(latencies), measured) if latencies else None
    return _Answers(scores, mape, programs_per_second(offline, test))


def _estimates(
    answers: Sequence[_Answers], test: list[TaskRecords], network: str | None = None
) -> dict[str, accuracy.Estimate]:
    weights = [records.networks.get(network) if network else sum(records.networks.values()) for records in test]
    trainings = [
        [
            Scored(scores, r.seconds, weight)
            for scores, r, weight in zip(own.scores, test, weights, strict=True)
            if weight is not None
        ]
        for own in answers
    ]
    return {name: metric.over_seeds(trainings) for name, metric in METRICS.items()}


def _ranking(estimates: dict[str, accuracy.Estimate]) -> Ranking:
    return Ranking(**{name: own.value for name, own in estimates.items()})


def _accuracy(label: str, by_seed: dict[int, _Answers], test: list[TaskRecords], is_trained: bool) -> Accuracy:
    answers, networks = list(by_seed.values()), sorted({label for records in test for label in records.networks})
    estimates, errors = _estimates(answers, test), [own.mape for own in answers if own.mape is not None]
    return Accuracy(
        model=label,
        **dict(_ranking(estimates)),
        intervals={name: own.interval for name, own in estimates.items() if own.interval},
        seeds={seed: _ranking(_estimates([own], test)) for seed, own in by_seed.items() if is_trained},
        mape=float(np.mean(errors)) if errors else None,
        programs_per_second=float(np.median([own.programs_per_second for own in answers])),
        networks={network: _ranking(_estimates(answers, test, network)) for network in networks},
    )


def _unscored(
    model: InspectedModel, train: list[TaskRecords], test: list[TaskRecords], source: str, workers: ForkServer
) -> Accuracy | None:
    """The result of a model that cannot be scored."""
    train = train if model.needs_training else []
    try:
        obstacle = damage_to_weights(model, test[0].device, workers)
        if model.needs_training and not train:
            obstacle = f"it has no weights; give --weights {model.label}=DIR, or a --split to train on"
        obstacle = skip_reason(model, [records.task for records in (*train, *test)], source, workers)[0] or obstacle
    except WorkerFailure as failure:
        return Accuracy(model=model.label, status="failed", error=str(failure))
    return Accuracy(model=model.label, status="not_applicable", error=obstacle) if obstacle else None


def _evaluate_one(
    model: InspectedModel, train: list[TaskRecords], test: list[TaskRecords], seeds: Sequence[int], workers: ForkServer
) -> Accuracy:
    device = min(test, key=lambda records: records.device.name).device
    train, answers = train if model.needs_training else [], {}
    try:
        preload_scheduling([records.task for records in (*train, *test)], workers)
        for seed in seeds if train else seeds[:1]:
            chosen = train
            if train:
                chosen, target, _ = Selection().select(train, model.target_share, seed, lambda _: None)
                device = next(records.device for records in chosen if records.device.name == target)
            answers[seed] = run_offline(partial(_answer, test, chosen), model, device, seed, workers)
    except (JobFailure, WorkerFailure) as failure:
        return Accuracy(model=model.label, status="failed", error=str(failure))
    return _accuracy(model.label, answers, test, bool(train))


def _require_one_kind_of_device(models: Sequence[InspectedModel], data: Sequence[TaskRecords]) -> None:
    if len({records.device.is_gpu for records in data}) > 1 and (shipped := [m.label for m in models if m.is_shipped]):
        raise InputError(
            f"the data has records of both CPUs and GPUs, and {shipped[0]} ships other weights for each; "
            "score the two kinds apart, or name a folder with --weights"
        )


def _agreement(test: Sequence[TaskRecords]) -> tuple[int, float | None]:
    """How many programs were timed twice, and how well the second timings order the first."""
    twice = [records.take(np.flatnonzero(np.isfinite(records.repeated_seconds))) for records in test]
    return sum(map(len, twice)), accuracy.pairwise_accuracy([Scored(-r.repeated_seconds, r.seconds) for r in twice])


def evaluate(
    names: Sequence[str],
    paths: Sequence[Path],
    plugins: Sequence[Path],
    settings: Mapping[str, Any],
    weights: Mapping[str, str],
    split: Split | None,
    seed: int,
    training_seeds: Sequence[int],
    allow_seen: bool,
    say: Callable[[str], None],
) -> Evaluation:
    data = read_data(paths)
    train, offered = split_data(data, split, seed) if split else ([], data)
    offered = [records for records in map(TaskRecords.valid, offered) if len(records) > 1]
    if not offered:
        raise InputError("the test set is empty: no task in it has two valid programs to rank")
    # Shipped weights are those for the test side. A model that is trained here must suit both sides.
    to_suit = offered if SHIPPED in map(str.lower, weights.values()) else [*train, *offered]
    with fork_server() as workers:
        found, for_gpu = find_plugins(plugins, workers), any(records.device.is_gpu for records in to_suit)
        resolver = Resolver(found, unnamed_weights="none" if split else "shipped", for_gpu=for_gpu, job="evaluation")
        models, source = choose(names, settings, weights, resolver, workers), ", ".join(map(str, paths))
        _require_one_kind_of_device(models, to_suit)
        if train and any(model.needs_training for model in models):
            train = trainable(train, say)
        unscored = [_unscored(model, train, offered, source, workers) for model in models]
        usable = [model for model, result in zip(models, unscored, strict=True) if result is None]
        trainings = {model.label: training_data(model, train) for model in usable}
        seen = {label: {r.name for r in offered if training.has_seen(r)} for label, training in trainings.items()}
        seen |= {model.label: set() for model in usable if had_this_split(model, data, split, seed)}
        test = offered if allow_seen else unseen_tasks(offered, seen, split)

        def scored(model: InspectedModel) -> Accuracy:
            result, seen_names = _evaluate_one(model, train, test, training_seeds, workers), seen[model.label]
            unseen = [records for records in test if records.name not in seen_names]
            result.seen_tasks = len(test) - len(unseen)
            result.left_out_tasks = len(seen_names) - result.seen_tasks
            result.seen_shapes = sum(trainings[model.label].has_shapes_of(records.task) for records in unseen)
            return result

        results = [result or scored(model) for model, result in zip(models, unscored, strict=True)]
    repeats, agreement = _agreement(test)
    return Evaluation(
        models=results,
        split=str(split) if split else None,
        tasks=len(test),
        programs=sum(map(len, test)),
        left_out_tasks=len(offered) - len(test),
        allow_seen=allow_seen,
        repeats=repeats,
        agreement=agreement,
        origins=origins_of(records.task for records in test),
    )
