"""The report for a terminal, a pull request and a paper."""

import re
from collections import Counter

from rich.console import Console
from rich.text import Text

from harness.analysis.study import Study
from harness.report import details
from harness.report.answer import verdict_sentence
from harness.report.evaluation import Accuracy, evaluation_table
from harness.report.leaderboard import leaderboard
from harness.report.tables import Table, escape_markdown, filled, one_line, print_table, to_latex, to_markdown


def _main_tables(study: Study, accuracies: list[Accuracy]) -> list[Table]:
    boards = [table for board in study.boards for table in leaderboard(study, board)]
    return filled([*boards, evaluation_table(accuracies)])


def print_report(console: Console, study: Study, accuracies: list[Accuracy]) -> None:
    for table in filled([*_main_tables(study, accuracies), details.problem_table(study)]):
        # A grid that is folded cannot be read. Each of its columns takes seven characters.
        if not table.is_grid or 7 * len(table.columns) + 10 <= console.width:
            print_table(console, table)
    console.print()
    for line in (*study.notes, verdict_sentence(study)):
        console.print(Text(one_line(line)), soft_wrap=True)


def markdown_report(study: Study, accuracies: list[Accuracy]) -> str:
    more = [table for board in study.boards for table in details.detail_tables(study, board)]
    parts = [
        f"**{escape_markdown(verdict_sentence(study))}**\n",
        "".join(f"- {escape_markdown(note)}\n" for note in study.notes),
        *map(to_markdown, filled([*_main_tables(study, accuracies), details.problem_table(study)])),
        "<details><summary>The papers' figures, kernels, searches and machine</summary>\n",
        *map(to_markdown, [*more, *map(details.run_table, study.runs)]),
        "</details>\n",
    ]
    return "\n".join(filter(None, parts))


def latex_report(study: Study, accuracies: list[Accuracy]) -> str:
    header = "".join(f"% {one_line(line)}\n" for line in (r"Needs \usepackage{booktabs}.", *study.notes))
    parts, seen = [header], Counter[str]()
    for table in _main_tables(study, accuracies):
        label = "-".join(re.findall("[a-z0-9]+", table.title.lower()))
        seen[label] += 1
        parts.append(to_latex(table, f"{label}:{seen[label]}" if seen[label] > 1 else label))
    return "\n".join(parts)
