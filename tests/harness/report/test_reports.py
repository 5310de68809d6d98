import csv
import io
import json
import re

import pytest
from markdown_it import MarkdownIt

from harness.analysis.study import make_study
from harness.report.data import csv_report, json_report
from harness.report.evaluation import Accuracy
from harness.report.html import html_report
from harness.report.style import looks
from harness.report.text import latex_report, markdown_report
from harness.store.reading import read_run
from harness.suite.schema import LatencyTarget
from tests.support.synthetic import Story, make_run


def five(first, **keys):
    return [Story(at=first * factor, **keys) for factor in (1, 1.1, 1.2, 1.3, 1.4)]


def report(*runs, **options):
    return json.loads(json_report(make_study([read_run(run) for run in runs], **options), []))


def by_model(rows):
    return {row["model"]: row for row in rows}


def test_verdicts_speedups_and_censoring(tmp_path):
    stories = {
        "ref": five(40),
        "fast": five(10, final_ms=9.5),
        "twin": five(40),
        "never": five(1, final_ms=20, seconds=5),
    }
    found = report(make_run(tmp_path, stories, networks="ab"))
    fast, twin, never = found["comparisons"]
    assert [c["verdict"] for c in (fast, twin, never)] == ["better", "inconclusive", "worse"]
    assert [fast["speedup_seconds"]["value"], fast["summed_speedup"]] == pytest.approx([4, 4])
    assert fast["speedup_seconds"]["interval"][0] < 4 < fast["speedup_seconds"]["interval"][1]
    assert fast["latency_ratio"]["value"] == pytest.approx(0.95)
    assert found["verdict"].startswith(
        "On host: fast reaches the latency target 4.00 times sooner than ref; never is slower"
    )
    summary = by_model(found["summaries"])["never"]
    assert (summary["hit_rate"], summary["median_seconds"], summary["restricted_mean_seconds"]) == (0, None, 100)


def test_three_seeds_give_ranges_and_say_how_many_it_would_take(tmp_path):
    (comparison,) = report(make_run(tmp_path, {"ref": five(40)[:3], "fast": five(10)[:3]}))["comparisons"]
    assert (comparison["verdict"], comparison["seeds_needed"]) == ("inconclusive", 4)
    assert comparison["speedup_seconds"]["interval"] is None
    assert comparison["speedup_seconds"]["range"] == pytest.approx([40 / 12, 48 / 10])


def test_a_failed_seed_counts_as_a_miss_and_a_pending_one_not_yet(tmp_path):
    stories = {"a": [Story(), Story(status="failed"), Story(status="incorrect"), Story(status="pending")]}
    found = report(make_run(tmp_path, stories))
    assert (found["summaries"][0]["cells"], found["summaries"][0]["hit_rate"]) == (3, pytest.approx(1 / 3))
    assert [cell["latency_ms"] is None for cell in found["cells"]] == [False, True, True, True]


def test_the_target_and_reference_change_without_tuning_again(tmp_path):
    run = make_run(tmp_path, {"a": [Story(final_ms=10)], "b": [Story(at=30, final_ms=20)]})

    def times(rule):
        return [cell["seconds_to_target"] for cell in report(run, rule=LatencyTarget.model_validate(rule))["cells"]]

    assert [times(rule) for rule in ("within=1.1", "reference=B", "5ms")] == [[10, None], [10, 30], [None, None]]
    assert report(run, reference="b")["comparisons"][0]["model"] == "a"


def test_runs_pool_only_under_equal_conditions(tmp_path):
    first, second = make_run(tmp_path / "1", {"a": five(40)}), make_run(tmp_path / "2", {"b": five(10)})
    assert len(report(first, second)["comparisons"]) == 1
    for difference, options in (("machine", {"cpu": "other"}), ("budget", {"budget": 99})):
        apart = report(first, make_run(tmp_path / difference, {"b": five(10)}, **options))
        assert apart["comparisons"] == [] and apart["notes"][0].endswith(f"these differ: {difference}.")


def test_without_final_timings_figures_are_provisional(tmp_path):
    study = make_study([read_run(make_run(tmp_path, {"a": [Story()]}, finished=False))])
    (cell,) = json.loads(json_report(study, []))["cells"]
    assert cell["provisional"] and cell["latency_ms"] is None and cell["estimated_ms"] == pytest.approx(10)
    assert "(provisional)" in markdown_report(study, [])


def test_a_run_with_nothing_done_yet_still_reports(tmp_path):
    run = make_run(tmp_path, {"a": [Story(status="pending")], "b": [Story(status="failed")]}, finished=False)
    for log in run.glob("cells/*/trials.jsonl"):
        if not (log.parent / "outcome.json").exists():
            log.unlink()
    page = html_report(make_study([read_run(run)]), [])
    assert "There is no verdict" in page and "made-up failed" in page


def test_the_kernel_that_loses_comes_first(tmp_path):
    run = make_run(tmp_path, {"a": [Story()], "b": [Story()]}, tasks=3)
    (path,) = run.glob("finish/*/0001.json")
    finish = json.loads(path.read_text())
    leaders = list(finish["leaders"].values())[1]
    finish["programs"][[m for m, task in zip(leaders["module"], leaders["task"], strict=True) if task == 2][-1]] += (
        0.005
    )
    path.write_text(json.dumps(finish))
    assert re.search(
        r"--:\|\n\| kernel2 \| dense \| 1 \| 3.33 \| \\\+5.00 \|", markdown_report(make_study([read_run(run)]), [])
    )


HOSTILE = ["<script>alert(1)</script>", "=1+1", r"_a_ *b* [c](d) `e` | $\input{f}$ 5% #g ~~h~~ @i"]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    stories = {name: [Story()] for name in HOSTILE}
    return make_study([read_run(make_run(tmp_path_factory.mktemp("run"), stories, networks=["<b>../net"], name="<i>"))])


def test_names_stay_text_in_html(hostile):
    page = html_report(hostile, [Accuracy(model="=1+1", pairwise_accuracy=0.8)])
    assert not re.search("<script|<i>|<b>\\.\\.", page) and "&lt;script&gt;" in page
    assert "Offline accuracy against search outcome" in page


def test_names_stay_text_in_markdown(hostile):
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(markdown_report(hostile, []))
    assert not re.search("<(script|i|b|em|a|code|s)[ >]", rendered)
    assert f">{HOSTILE[2]}</td>" in rendered.replace("\u2060", "")


def test_names_stay_text_in_latex_and_csv(hostile):
    body = "\n".join(line for line in latex_report(hostile, []).splitlines() if not line.startswith("%"))
    assert r"\input" not in body and not re.search(r"(?<!\\)[$%#_]", body)
    assert [row["model"] for row in csv.DictReader(io.StringIO(csv_report(hostile)))] == [
        HOSTILE[0],
        "'=1+1",
        HOSTILE[2],
    ]


def test_twelve_models_differ_in_colour_and_in_marker():
    assigned = looks([str(n) for n in range(12)]).values()
    assert len({look.colour for look in assigned}) == len({look.marker for look in assigned}) == 12
