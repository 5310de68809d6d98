"""Self-contained HTML pages: no script, and nothing to fetch."""

import base64
from typing import Any

import jinja2

from harness.analysis.study import Study
from harness.report import details
from harness.report.answer import verdict_sentence
from harness.report.evaluation import Accuracy, evaluation_table
from harness.report.figures import board_charts
from harness.report.leaderboard import leaderboard
from harness.report.style import Chart, Looks
from harness.report.tables import filled


def _data_url(chart: Chart) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(chart.render("svg")).decode()


def render_page(template: str, **content: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.report"),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["data_url"] = _data_url
    return environment.get_template(template).render(content)


def html_report(study: Study, accuracies: list[Accuracy]) -> str:
    boards = [
        {
            "title": board.title,
            "leaderboard": leaderboard(study, board),
            "charts": board_charts(study, board, accuracies),
            "details": details.detail_tables(study, board),
        }
        for board in study.boards
    ]
    return render_page(
        "report.html",
        title="tunebench: " + ", ".join(dict.fromkeys(run.manifest.suite.name for run in study.runs)),
        verdict=verdict_sentence(study),
        notes=study.notes,
        colours=Looks(study.models).colours,
        boards=boards,
        extras=filled([details.problem_table(study), evaluation_table(accuracies)]),
        runs=[(details.run_table(run), details.resolved_suite(run)) for run in study.runs],
    )
