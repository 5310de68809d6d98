"""`report`, `compare` and `history`."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.output import Exit, complain, results_console, save
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.analysis.study import Study
    from harness.report.evaluation import Accuracy
    from harness.store.reading import StoredRun

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class Format(StrEnum):
    html = "html"
    md = "md"
    latex = "latex"
    json = "json"
    csv = "csv"


def _render(kind: Format, study: "Study", accuracies: list["Accuracy"]) -> str:
    from harness.report import data, text

    if kind is Format.html:
        from harness.report.html import html_report

        return html_report(study, accuracies)
    if kind is Format.csv:
        return data.csv_report(study)
    writers = {Format.md: text.markdown_report, Format.latex: text.latex_report, Format.json: data.json_report}
    return writers[kind](study, accuracies)


def _save_figures(folder: Path, study: "Study", accuracies: list["Accuracy"]) -> None:
    """All or none, so that a paper never shows figures of two reports."""
    from harness.report.figures import board_charts
    from harness.store.atomic import replacing_folder

    with replacing_folder(folder, in_place=True) as new:
        for board in study.boards:
            for chart in board_charts(study, board, accuracies):
                for extension in ("svg", "pdf"):
                    (new / f"{chart.name}.{extension}").write_bytes(chart.render(extension))
    complain(f"Figures: {folder}")


def _unnamed_page(path: Path) -> Path:
    """A page that the user did not name replaces only one of ours."""
    if path.is_file() and b"<title>tunebench: " not in path.read_bytes():
        raise InputError(f"{path} is not a page of tunebench; move it away, or name another with --out")
    return path


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")],
    kind: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="Default: a table here, and the HTML page.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="PATH", help="Write to this file.")] = None,
    latency_target: Annotated[
        str | None, typer.Option(metavar="T", help="30ms, within=1.1 or reference=MODEL, in place of the suite's.")
    ] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The model that others are compared with.")
    ] = None,
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write each figure as SVG and PDF.")] = None,
    evaluation: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Offline accuracy to include, as JSON.")
    ] = None,
) -> None:
    """Report on one or more runs, finished or not, without tuning again."""
    from harness.api.runs import read_study
    from harness.report.evaluation import read_evaluation
    from harness.report.text import print_report

    accuracies = read_evaluation(evaluation) if evaluation else []
    study = read_study(folders, latency_target, reference)
    if figures:
        _save_figures(figures, study, accuracies)
    if kind is None and out is None:
        print_report(results_console(), study, accuracies)
    suffixes = {f".{known}": known for known in Format} | {".tex": Format.latex}
    kind = kind or suffixes.get(out.suffix.lower() if out else "", Format.html)
    if out is None and kind is not Format.html:
        sys.stdout.write(_render(kind, study, accuracies))
        return
    out = out or (study.runs[0].path if len(study.runs) == 1 else _unnamed_page(Path("report.html")))
    if out.is_dir():
        out /= f"report.{'tex' if kind is Format.latex else kind}"
    save(out, _render(kind, study, accuracies).encode())
    print(f"Report: {out}")


def compare(
    base: Annotated[Path, typer.Argument(metavar="BASE", help="The run to hold the other to.")],
    new: Annotated[Path, typer.Argument(metavar="NEW")],
    as_json: AsJson = False,
) -> None:
    """Tell what changed between two runs. Exits with 3 on a regression or a failure."""
    from harness.analysis.changes import REGRESSIONS, compare_runs
    from harness.analysis.nights import failures, nights_of
    from harness.report.data import to_json
    from harness.report.nightly import change_sentence, change_table, failure_lines
    from harness.report.tables import print_table
    from harness.store.reading import read_run

    base_run, new_run = read_run(base), read_run(new)
    changes, failed = compare_runs(base_run, new_run), failures(str(new), nights_of(new_run))
    regression = bool(failed) or any(change.status in REGRESSIONS for change in changes)
    if as_json:
        rows = [asdict(change) for change in changes]
        sys.stdout.write(to_json(base=base, new=new, regression=regression, changes=rows, failures=failed))
    else:
        print_table(results_console(), change_table(changes))
        print("", *failure_lines(failed), change_sentence(changes, failed), sep="\n")
    if regression:
        raise typer.Exit(Exit.REGRESSION)


def _nightly_runs(folder: Path, notes: list[str]) -> Iterator["StoredRun"]:
    """One at a time, so that a year of them need not fit in memory. A damaged one goes into `notes`."""
    from harness.store.folder import DamagedRecord, RunFolder
    from harness.store.reading import read_run

    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    # A link such as `latest` is not another night.
    paths = list(dict.fromkeys(path.resolve() for path in sorted(folder.iterdir()) if RunFolder(path).is_run))
    if not paths:
        hint = "it is one run; name the folder that holds it" if RunFolder(folder).is_run else "none has a run.json"
        raise InputError(f"{folder} holds no run folders: {hint}")
    for path in paths:
        try:
            yield read_run(path, brief=True)
        except DamagedRecord as error:
            notes.append(f"{error}; that night is left out.")


def history(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of nightly runs.")],
    out: Annotated[Path | None, typer.Option(metavar="PATH", help="The page. Default: history.html in DIR.")] = None,
    as_json: AsJson = False,
) -> None:
    """Draw the trend over nights, and name those on which a step began. Exits with 3 on a regression or a failure."""
    from harness.analysis.history import make_history
    from harness.report.data import to_json
    from harness.report.nightly import failure_lines, history_sentence, step_table
    from harness.report.tables import print_table
    from harness.report.trends import history_page

    notes: list[str] = []
    found = make_history(_nightly_runs(folder, notes), notes)
    if not found.nights:
        raise InputError(f"no run in {folder} can be read: {notes[0]}")
    page = out or _unnamed_page(folder / "history.html")
    save(page, history_page(found).encode())
    if as_json:
        sys.stdout.write(to_json(regression=found.is_regressed, page=page, **asdict(found)))
    else:
        if table := step_table(found):
            print_table(results_console(), table)
        print(*found.notes, *failure_lines(found.failures), history_sentence(found), f"History: {page}", sep="\n")
    if found.is_regressed:
        raise typer.Exit(Exit.REGRESSION)
