import numpy as np
import pytest

from harness.analysis.changes import compare_runs
from harness.analysis.history import make_history
from harness.store.reading import read_run
from tests.support.synthetic import Story, make_run


def seeds(rng, factor=1.0, delay=1.0, count=3):
    return [
        Story(at=10 * factor * delay * rng.lognormal(0, 0.1), final_ms=10 * factor * rng.lognormal(0, 0.02))
        for _ in range(count)
    ]


def statuses(base, new):
    return {change.model: change.status for change in compare_runs(read_run(base), read_run(new))}


def test_compare_tells_the_five_outcomes_apart(tmp_path):
    rng = np.random.default_rng(0)
    base = {name: seeds(rng) for name in ("same", "worse", "later", "sooner", "broken", "gone")}
    new = {
        "same": seeds(rng),
        "worse": seeds(rng, factor=1.3),
        "later": seeds(rng, delay=3),
        "sooner": seeds(rng, delay=0.3),
        "broken": [*seeds(rng, count=2), Story(status="incorrect")],
        "added": seeds(rng),
    }
    assert statuses(make_run(tmp_path / "base", base), make_run(tmp_path / "new", new)) == {
        "same": "unchanged",
        "worse": "slower",
        "later": "slower",
        "sooner": "faster",
        "broken": "newly failing",
        "gone": "incomparable",
        "added": "incomparable",
    }


@pytest.mark.parametrize(
    ("machine", "model", "status"),
    [(1.3, 1.3, "unchanged"), (1.3, 1.7, "slower"), (0.75, 1.0, "slower"), (0.93, 1.05, "unchanged")],
)
def test_baselines_tell_a_slower_machine_from_a_worse_model(tmp_path, machine, model, status):
    rng, loose = np.random.default_rng(0), {"latency_target": {"within": 1.5}}
    base = make_run(tmp_path / "base", {"a": seeds(rng)}, **loose)
    assert statuses(base, make_run(tmp_path / "new", {"a": seeds(rng, model)}, slowdown=machine, **loose)) == {
        "a": status
    }


def test_the_new_run_is_held_to_the_base_runs_target(tmp_path):
    base = make_run(tmp_path / "base", {"a": [Story(final_ms=10)] * 3}, latency_target={"within": 1.01})
    new = make_run(tmp_path / "new", {"a": [Story(final_ms=10.5)] * 3}, latency_target={"within": 1.01})
    (change,) = compare_runs(read_run(base), read_run(new))
    assert change.reasons == ["time to target rose"] and change.shifts["time to target"].ratio == pytest.approx(10)


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"cpu": "other"}, "machine"), ({"budget": 64}, "budget"), ({"finished": False}, "lacks its final timings")],
)
def test_unequal_conditions_are_incomparable(tmp_path, options, reason):
    base = make_run(tmp_path / "base", {"a": [Story()] * 3})
    (change,) = compare_runs(
        read_run(base), read_run(make_run(tmp_path / "new", {"a": [Story(final_ms=20)] * 3}, **options))
    )
    assert change.status == "incomparable" and reason in change.reasons[0]


def history(folder, model=lambda night: 1, machine=lambda night: 1, status=lambda night: "ok", cpu=lambda night: "cpu"):
    rng = np.random.default_rng(1)
    for night in range(20):
        stories = {"steady": seeds(rng, machine(night)), "mine": seeds(rng, machine(night) * model(night))}
        stories["mine"][0].status = status(night)
        make_run(
            folder / f"n{night}", stories, night=night, slowdown=machine(night) * rng.lognormal(0, 0.01), cpu=cpu(night)
        )
    return make_history((read_run(path, brief=True) for path in folder.iterdir()), [])


def steps(found):
    return {
        (trend.model, step.night, step.cause)
        for series in found.series
        for trend in series.trends
        for step in trend.steps
    }


def test_history_names_the_night_of_a_step(tmp_path):
    found = history(tmp_path, model=lambda night: 1.15 if night >= 12 else 1)
    assert steps(found) == {("mine", "n12", "model")} and found.is_regressed


def test_history_is_quiet_on_noise(tmp_path):
    found = history(tmp_path)
    assert steps(found) == set() and not found.is_regressed


def test_a_slower_machine_is_no_regression(tmp_path):
    found = history(tmp_path, machine=lambda night: 1.3 if night >= 12 else 1)
    assert steps(found) == {("steady", "n12", "machine"), ("mine", "n12", "machine")} and not found.is_regressed


def test_a_step_that_was_undone_no_longer_stands(tmp_path):
    found = history(tmp_path, model=lambda night: 1.3 if 6 <= night < 12 else 1)
    assert {night for _, night, _ in steps(found)} == {"n6", "n12"} and not found.is_regressed


def test_history_names_the_night_a_failure_began(tmp_path):
    found = history(tmp_path, status=lambda night: "failed" if night >= 17 else "ok")
    assert found.series[0].newly_failing == {"mine": "n17"} and found.is_regressed


def test_another_machine_starts_a_new_series(tmp_path):
    found = history(tmp_path, model=lambda night: 1 + (night >= 10), cpu=lambda night: f"cpu {night >= 10}")
    assert len(found.series) == 2 and steps(found) == set() and "n10 starts a new series" in found.notes[0]
