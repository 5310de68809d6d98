"""The report for a terminal, a pull request and a paper."""

from rich.console import Console
from rich.text import Text

from harness.analysis.study import Study
from harness.report import details
from harness.report.evaluation import Accuracy, evaluation_table
from harness.report.leaderboard import leaderboard, verdict_sentence
from harness.report.tables import Table, escape_markdown, one_line, print_table, to_latex, to_markdown


def _main_tables(study: Study, accuracies: list[Accuracy]) -> list[Table]:
    extras = (evaluation_table(accuracies), details.problem_table(study))
    return [*(table for board in study.boards for table in leaderboard(study, board)), *filter(None, extras)]


def print_report(console: Console, study: Study, accuracies: list[Accuracy]) -> None:
    for table in _main_tables(study, accuracies):
        print_table(console, table)
    console.print()
    for line in (*study.notes, verdict_sentence(study)):
        console.print(Text(one_line(line)), soft_wrap=True)


def markdown_report(study: Study, accuracies: list[Accuracy]) -> str:
    more = [
        table
        for board in study.boards
        for network in board.networks
        for table in details.network_tables(study, board, network)
    ]
    parts = [
        f"**{escape_markdown(verdict_sentence(study))}**\n",
        "".join(f"- {escape_markdown(note)}\n" for note in study.notes),
        *map(to_markdown, _main_tables(study, accuracies)),
        "<details><summary>Kernels, searches and machine</summary>\n",
        *map(to_markdown, [*more, *map(details.run_table, study.runs)]),
        "</details>\n",
    ]
    return "\n".join(filter(None, parts))


def latex_report(study: Study, accuracies: list[Accuracy]) -> str:
    problems = details.problem_table(study)
    tables = [table for table in _main_tables(study, accuracies) if table != problems]
    header = "".join(f"% {one_line(line)}\n" for line in (r"Needs \usepackage{booktabs}.", *study.notes))
    return "\n".join([header, *map(to_latex, tables)])
