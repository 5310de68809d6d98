"""`report`, `compare`, `history` and `accept`."""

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
    """Tell what changed between two runs. Exits with 3 on a regression or a failure, and with 4 if it cannot tell."""
    from harness.analysis.changes import REGRESSIONS, compare_runs, is_undecided, spell_differences
    from harness.analysis.nights import failures, nights_of
    from harness.report.data import to_json
    from harness.report.nightly import change_sentence, change_table, failure_lines
    from harness.report.tables import one_line, print_table
    from harness.store.reading import read_run

    base_run, new_run = read_run(base), read_run(new)
    changes, failed = compare_runs(base_run, new_run), failures(str(new), nights_of(new_run))
    differences = spell_differences(base_run, new_run)
    regression = bool(failed) or any(change.status in REGRESSIONS for change in changes)
    undecided = not regression and is_undecided(changes)
    if as_json:
        found = {"changes": [asdict(change) for change in changes], "failures": failed, "differences": differences}
        sys.stdout.write(to_json(base=base, new=new, regression=regression, undecided=undecided, **found))
    else:
        print_table(results_console(), change_table(changes))
        unequal = [one_line(f"Differs: {difference}") for difference in differences]
        print("", *unequal, *failure_lines(failed), change_sentence(changes, failed), sep="\n")
    _end(regression, undecided)


def _end(regression: bool, undecided: bool) -> None:
    if regression or undecided:
        raise typer.Exit(Exit.REGRESSION if regression else Exit.UNDECIDED)


def _night_folders(folder: Path) -> list[Path]:
    from harness.store.folder import RunFolder

    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    # A link such as `latest` is not another night.
    if not (paths := {path.resolve() for path in folder.iterdir() if RunFolder(path).is_run}):
        hint = "it is one run; name the folder that holds it" if RunFolder(folder).is_run else "none has a run.json"
        raise InputError(f"{folder} holds no run folders: {hint}")
    return sorted(paths, key=lambda path: (path.name, path))


def _nightly_runs(paths: list[Path], notes: list[str], failures: list[str]) -> Iterator["StoredRun"]:
    """One at a time, so that a year of them need not fit in memory. Only its name dates a run that cannot be read."""
    from harness.store.folder import DamagedRecord
    from harness.store.reading import read_run

    for path in paths:
        try:
            yield read_run(path, brief=True)
        except DamagedRecord as error:
            (failures if path == paths[-1] else notes).append(f"{error}; that night is left out.")


def history(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of nightly runs.")],
    out: Annotated[Path | None, typer.Option(metavar="PATH", help="The page. Default: history.html in DIR.")] = None,
    as_json: AsJson = False,
) -> None:
    """Draw the trend over nights. Exits with 3 while a regression or a failure stands, and with 4 if it cannot tell."""
    from harness.analysis.history import make_history
    from harness.report.data import to_json
    from harness.report.nightly import accept_lines, accepted_lines, failure_lines, history_sentence, step_table
    from harness.report.tables import print_table
    from harness.report.trends import history_page

    paths, notes, unread = _night_folders(folder), list[str](), list[str]()
    found = make_history(_nightly_runs(paths, notes, unread), notes)
    if not found.nights:
        raise InputError(f"no run in {folder} can be read: {unread[0]}")
    found.failures.extend(unread)
    page = out or _unnamed_page(folder / "history.html")
    save(page, history_page(found).encode())
    if as_json:
        verdict = {"regression": found.is_regressed, "undecided": found.is_undecided}
        sys.stdout.write(to_json(**verdict, page=page, **asdict(found)))
    else:
        if table := step_table(found):
            print_table(results_console(), table)
        lines = [*found.notes, *accepted_lines(found), *failure_lines(found.failures)]
        lines += accept_lines(found, {path.name: path for path in paths})
        print(*lines, history_sentence(found), f"History: {page}", sep="\n")
    _end(found.is_regressed, found.is_undecided)


def accept(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of the night that brought the change.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it is meant. history shows this at that night.")],
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Default: all of the run's models.")] = None,
) -> None:
    """Accept a night's change, so that history no longer counts it as a regression."""
    from harness.api import gate
    from harness.report.tables import one_line

    accepted = gate.accept(run, reason, model)
    print(one_line(f"Accepted: {run}, for {accepted['model'] or 'all models'}"))
