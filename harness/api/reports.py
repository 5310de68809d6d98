"""`load_report`. Figures and the page import matplotlib, so only a call that draws imports them."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from harness.analysis.study import Study, make_study
from harness.errors import InputError, complain, suggest
from harness.jobs import options
from harness.jobs.options import PathName
from harness.jobs.output import default_page, results_console, save
from harness.report.data import csv_report, json_report
from harness.report.evaluation import Accuracy, read_evaluation
from harness.report.text import latex_report, markdown_report, print_report
from harness.store.atomic import replacing_folder
from harness.store.reading import read_run
from harness.suite import LatencyTarget

_FORMATS = ("html", "md", "latex", "json", "csv")


class Report(dict[str, Any]):
    """The JSON report, with each of its tables as a pandas frame. Its keys are attributes too."""

    def __init__(self, plain: dict[str, Any], text: str | None = None, path: Path | None = None) -> None:
        self.json = plain
        """The report as `tunebench report --format json` prints it."""
        self.text = text
        """The report in the format that was asked for, if any."""
        self.path = path
        """The file that was written, if any."""
        tables = {key: pd.DataFrame(rows) for key, rows in plain.items() if isinstance(rows, list) and key != "notes"}
        super().__init__(plain | tables)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a report has no {name!r}; it has {', '.join(self)}")
        return self[name]


def _read_study(folders: list[Path], latency_target: str | float | None, reference: str | None) -> Study:
    try:
        rule = None if latency_target is None else LatencyTarget.model_validate(latency_target)
    except ValidationError:
        raise InputError(
            f"--latency-target: cannot use {latency_target!r}; write 30ms, within=1.1 (at least 1) or reference=MODEL"
        ) from None
    runs = [read_run(path) for path in {path.resolve(): path for path in folders}.values()]
    for damage in (cell.damage for run in runs for group in run.groups for cell in group.cells if cell.damage):
        complain(f"warning: {damage}")
    return make_study(runs, rule, reference)


def _chosen_format(format: str | None, out: Path | None) -> str | None:
    if format is None:
        by_suffix = {f".{name}": name for name in _FORMATS} | {".tex": "latex"}
        return by_suffix.get(out.suffix.lower(), "html") if out else None
    if format.lower() not in _FORMATS:
        raise InputError(f"--format: unknown format {format!r}; {suggest(format, _FORMATS)}")
    return format.lower()


def _render(format: str, study: Study, accuracies: list[Accuracy]) -> str:
    if format == "html":
        from harness.report.html import html_report

        return html_report(study, accuracies)
    if format == "csv":
        return csv_report(study)
    return {"md": markdown_report, "latex": latex_report, "json": json_report}[format](study, accuracies)


def _save_figures(folder: Path, study: Study, accuracies: list[Accuracy]) -> None:
    """All or none, so that a paper never shows figures of two reports."""
    from harness.report.figures import board_charts

    with replacing_folder(folder, in_place=True) as new:
        for board in study.boards:
            for chart in board_charts(study, board, accuracies):
                for extension in ("svg", "pdf"):
                    (new / f"{chart.name}.{extension}").write_bytes(chart.render(extension))
    complain(f"Figures: {folder}")


def load_report(
    *folders: PathName,
    format: str | None = None,
    out: PathName | None = None,
    latency_target: str | float | None = None,
    reference: str | None = None,
    figures: PathName | None = None,
    evaluation: PathName | None = None,
    show: bool = False,
) -> Report:
    """Report on one or more runs, finished or not, without tuning again. By default it writes nothing.

    Args:
        *folders: Run folders.
        format: Also render it as `html`, `md`, `latex`, `json` or `csv`. By default, the suffix of `out` decides.
        out: The file or the folder to write that to. Without it only `html` is written, as `report.html`: in the
            run's folder, or for several runs in the working folder.
        latency_target: `"30ms"`, `"within=1.1"` or `"reference=MODEL"`, in place of the suite's.
        reference: The model that the others are compared with.
        figures: A folder to write each figure to, as SVG and PDF.
        evaluation: A file that `tunebench evaluate --json` wrote, whose accuracies the report then includes.
        show: Print the report's tables, as the command does.
    """
    path = options.path(out) if out else None
    format = _chosen_format(format, path)
    accuracies = read_evaluation(options.path(evaluation)) if evaluation else []
    study = _read_study(options.paths(folders, "DIR"), latency_target, reference)
    if figures:
        _save_figures(options.path(figures), study, accuracies)
    if show:
        print_report(results_console(), study, accuracies)
    if format == "html" and not path:
        path = study.runs[0].path if len(study.runs) == 1 else default_page(Path("report.html"))
    text = _render(format, study, accuracies) if format else None
    if path and text is not None:
        if path.is_dir():
            path /= f"report.{'tex' if format == 'latex' else format}"
        save(path, text.encode())
    plain = text if text and format == "json" else json_report(study, accuracies)
    return Report(json.loads(plain), text, path)
