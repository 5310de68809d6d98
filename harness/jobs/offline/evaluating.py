"""`evaluate`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cost_models.interface import checked_scores
from cost_models.resolve import SHIPPED, Resolver
from harness.analysis import accuracy
from harness.analysis.accuracy import METRICS, Estimate, Scored
from harness.datasets.reading import TaskRecords, origins_of, read_data
from harness.datasets.sampling import Sample
from harness.datasets.splits import Split, of_networks, split_data
from harness.errors import InputError, complain
from harness.jobs import options
from harness.jobs.offline.choices import choose
from harness.jobs.offline.leaks import had_this_split, training_data, unseen_tasks
from harness.jobs.offline.model import OfflineModel, run_offline
from harness.jobs.offline.selection import Selection, readable, trainable
from harness.jobs.offline.speed import programs_per_second
from harness.jobs.options import PathName, PathNames, Settings
from harness.measure.supervisor import JobFailure
from harness.plugin_loading import find_plugins
from harness.report.evaluation import Accuracy, DeviceRanking, Evaluation, Ranking
from harness.scoring.executor import preload_scheduling
from harness.scoring.inspection import InspectedModel
from harness.scoring.planning import damage_to_weights, skip_reason
from harness.system.workers import ForkServer, WorkerFailure, fork_server


@dataclass(frozen=True)
class _Answers:
    """What one model says of the test set, after one training if it had any."""

    scores: list[np.ndarray]
    mape: float | None
    programs_per_second: float


def _answer(test: list[TaskRecords], train: list[TaskRecords], offline: OfflineModel) -> _Answers:
    if train:
        offline.fit(train)
    scores, predicted = [], []
    for programs in offline.batches(test, "scoring"):
        scores.append(checked_scores(offline.model, offline.name, programs))
        if (seconds := offline.model.predict_seconds(programs)) is not None:
            predicted.append(seconds)
    measured = np.concatenate([records.seconds for records in test])
    mape = accuracy.mean_absolute_percentage_error(np.concatenate(predicted), measured) if predicted else None
    return _Answers(scores, mape, programs_per_second(offline, test))


def _estimates(answers: Sequence[_Answers], test: list[TaskRecords], network: str | None = None) -> dict[str, Estimate]:
    """Each metric over the tasks of one network, or of all."""
    weights = [records.networks.get(network) if network else sum(records.networks.values()) for records in test]
    tasks = [(index, weight) for index, weight in enumerate(weights) if weight is not None]
    trainings = [
        [Scored(answer.scores[index], test[index].seconds, weight) for index, weight in tasks] for answer in answers
    ]
    return {name: metric.over_seeds(trainings) for name, metric in METRICS.items()}


def _ranking(estimates: dict[str, Estimate]) -> Ranking:
    return Ranking(**{name: estimate.value for name, estimate in estimates.items()})


def _by_network(answers: Sequence[_Answers], test: list[TaskRecords]) -> dict[str, Ranking]:
    networks = sorted({network for records in test for network in records.networks})
    return {network: _ranking(_estimates(answers, test, network)) for network in networks}


def _on_device(answers: Sequence[_Answers], test: list[TaskRecords], device: str) -> DeviceRanking:
    places = [index for index, records in enumerate(test) if records.device.name == device]
    answers = [replace(answer, scores=[answer.scores[index] for index in places]) for answer in answers]
    test = [test[index] for index in places]
    return DeviceRanking(**dict(_ranking(_estimates(answers, test))), networks=_by_network(answers, test))


def _accuracy(label: str, by_seed: dict[int, _Answers], test: list[TaskRecords], is_trained: bool) -> Accuracy:
    answers = list(by_seed.values())
    estimates = _estimates(answers, test)
    errors = [answer.mape for answer in answers if answer.mape is not None]
    devices = sorted({records.device.name for records in test})
    return Accuracy(
        model=label,
        **dict(_ranking(estimates)),
        intervals={name: estimate.interval for name, estimate in estimates.items() if estimate.interval},
        seeds={seed: _ranking(_estimates([answer], test)) for seed, answer in by_seed.items() if is_trained},
        mape=float(np.mean(errors)) if errors else None,
        programs_per_second=float(np.median([answer.programs_per_second for answer in answers])),
        networks=_by_network(answers, test),
        devices={device: _on_device(answers, test, device) for device in devices},
    )


def _unscored(
    model: InspectedModel, train: list[TaskRecords], test: list[TaskRecords], source: str, workers: ForkServer
) -> Accuracy | None:
    """The result of a model that cannot be scored."""
    train = train if model.needs_training else []
    try:
        reason = damage_to_weights(model, test[0].device, workers)
        if model.needs_training and not train:
            reason = f"it has no weights; give --weights {model.label}=DIR, or a --split to train on"
        reason = skip_reason(model, [records.task for records in (*train, *test)], source, workers)[0] or reason
    except WorkerFailure as failure:
        return Accuracy(model=model.label, status="failed", error=str(failure))
    return Accuracy(model=model.label, status="not_applicable", error=reason) if reason else None


def _evaluate_one(
    model: InspectedModel, train: list[TaskRecords], test: list[TaskRecords], seeds: Sequence[int], workers: ForkServer
) -> Accuracy:
    device = min(test, key=lambda records: records.device.name).device
    train = train if model.needs_training else []
    answers = {}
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
    shipped = [model.label for model in models if model.is_shipped]
    if shipped and len({records.device.is_gpu for records in data}) > 1:
        raise InputError(
            f"the data has records of both CPUs and GPUs, and {shipped[0]} ships other weights for each; "
            "score the two kinds apart, or name a folder with --weights"
        )


def _agreement(test: Sequence[TaskRecords]) -> tuple[int, float | None]:
    """How many programs were timed twice, and how well the second timings order the first."""
    twice = [records.take(np.flatnonzero(np.isfinite(records.repeated_seconds))) for records in test]
    scored = [Scored(-records.repeated_seconds, records.seconds) for records in twice]
    return sum(map(len, twice)), accuracy.pairwise_accuracy(scored)


def _partial_networks(test: Sequence[TaskRecords]) -> list[str]:
    scored = Counter((records.device.name, label) for records in test for label in records.networks)
    shares = ((label, scored[r.device.name, label], r.task_counts.get(label, 0)) for r in test for label in r.networks)
    return sorted({label for label, count, whole in shares if count < whole})


def evaluate(
    models: str | Iterable[str],
    data: PathNames,
    *,
    weights: Mapping[str, PathName] | Iterable[str] | None = None,
    plugin: PathNames | None = None,
    set: Settings | None = None,
    split: str | None = None,
    seed: int = 0,
    tasks: int | None = None,
    records_per_task: int | None = None,
    seeds: int | str | Iterable[int] | None = None,
    allow_seen: bool = False,
) -> Evaluation:
    """Score models on data sets. A model that fails raises nothing: see its `status`.

    Args:
        models: The models' names. `"LABEL=MODEL"` gives one a label, so that it can be named several times.
        data: Folders that `collect` or `import_logs` wrote, or names such as `"shipped/test"`.
        weights: By name or label, a folder, `"shipped"` or `"none"`. Without a split, the default is the shipped ones.
        plugin: Python files that register models or views.
        set: Settings. A key goes to every model in which it can act, and `"MODEL.KEY"` to one.
        split: `"within-task"`, `"by-task"`, `"by-network[=NAME,...]"`, `"by-target[=NAME,...]"` or `"tenset"`. Its
            test side is scored, and a model without weights is first trained on the other side.
        seed: Seeds the sample, the split and the training.
        tasks: Read only a sample of this many tasks, beside those of the networks that the split names.
        records_per_task: Read only a sample of this many programs of each task.
        seeds: With a split, train this many times, or with each of the seeds listed.
        allow_seen: Also score the tasks that some model was trained on. By default they are left out for all.

    Returns:
        An object with the keys of the command's JSON, and `table`, a pandas frame with a row for each model.
    """
    if not (names := options.names(models)):
        raise InputError("--models names no model; `tunebench models` lists them")
    if seeds is not None and split is None:
        raise InputError("--seeds is for models that are trained here; add a --split to train on")
    paths, settings, folders = options.paths(data, "--data"), options.settings(set), options.weights(weights)
    rule = None if split is None else Split.parse(split)
    seed = options.seed("--seed", seed)
    training_seeds = options.training_seeds(seeds, seed)
    sample = Sample(tasks, records_per_task, seed, rule.networks if rule else frozenset())
    # TenSet's training side is large, so it is read only once a model is known to need it.
    is_tenset = rule is not None and rule.kind == "tenset"
    everything = read_data(paths, replace(sample, tasks=0) if is_tenset else sample)
    train, offered = split_data(everything, rule, seed) if rule and not is_tenset else ([], everything)
    offered = of_networks(offered, sample.networks) if is_tenset else offered
    offered = [records for records in map(TaskRecords.valid, offered) if len(records) > 1]
    if not offered:
        raise InputError("the test set is empty: no task in it has two valid programs to rank")
    # Shipped weights are those for the test side. A model that is trained here must suit both sides.
    to_suit = offered if SHIPPED in map(str.lower, folders.values()) else [*train, *offered]
    for_gpu = any(records.device.is_gpu for records in to_suit)
    with fork_server() as workers:
        entries = find_plugins(options.paths(plugin), workers)
        resolver = Resolver(entries, unnamed_weights="none" if rule else "shipped", for_gpu=for_gpu, job="evaluation")
        chosen = choose(names, settings, folders, resolver, workers)
        _require_one_kind_of_device(chosen, to_suit)
        if rule and any(model.needs_training for model in chosen):
            train = split_data(read_data(paths, sample), rule, seed)[0] if is_tenset else train
            train = readable(trainable(train, complain), chosen, workers)
        rankable, offered = len(offered), readable(offered, chosen, workers)
        unscored = [_unscored(model, train, offered, ", ".join(map(str, paths)), workers) for model in chosen]
        usable = [model for model, result in zip(chosen, unscored, strict=True) if result is None]
        trainings = {model.label: training_data(model, train) for model in usable}
        seen = {
            model.label: {records.name for records in offered if trainings[model.label].has_seen(records)}
            for model in usable
            if not had_this_split(model, everything, rule, seed)
        }
        test = offered if allow_seen else unseen_tasks(offered, seen, rule)

        def scored(model: InspectedModel) -> Accuracy:
            result = _evaluate_one(model, train, test, training_seeds, workers)
            seen_names = seen.get(model.label, ())
            unseen = [records for records in test if records.name not in seen_names]
            result.seen_tasks = len(test) - len(unseen)
            result.left_out_tasks = len(seen_names) - result.seen_tasks
            result.seen_shapes = sum(trainings[model.label].has_shapes_of(records.task) for records in unseen)
            return result

        results = [result or scored(model) for model, result in zip(chosen, unscored, strict=True)]
    repeats, agreement = _agreement(test)
    return Evaluation(
        models=results,
        split=str(rule) if rule else None,
        tasks=len(test),
        programs=sum(map(len, test)),
        left_out_tasks=len(offered) - len(test),
        unlifted_tasks=rankable - len(offered),
        partial_networks=_partial_networks(test),
        sample=sample.limits,
        allow_seen=allow_seen,
        repeats=repeats,
        agreement=agreement,
        origins=origins_of(test),
    )
