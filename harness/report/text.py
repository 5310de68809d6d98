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
from harness.report.tables import Table, escape_markdown, one_line, print_table, to_latex, to_markdown


def _main_tables(study: Study, accuracies: list[Accuracy]) -> list[Table]:
    extras = (evaluation_table(accuracies), details.problem_table(study))
    return [*(table for board in study.boards for table in leaderboard(study, board)), *filter(None, extras)]


def print_report(console: Console, study: Study, accuracies: list[Accuracy]) -> None:
    for table in _main_tables(study, accuracies):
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
        *map(to_markdown, _main_tables(study, accuracies)),
        "<details><summary>The papers' figures, kernels, searches and machine</summary>\n",
        *map(to_markdown, [*more, *map(details.run_table, study.runs)]),
        "</details>\n",
    ]
    return "\n".join(filter(None, parts))


def latex_report(study: Study, accuracies: list[Accuracy]) -> str:
    problems = details.problem_table(study)
    tables = [table for table in _main_tables(study, accuracies) if table != problems]
    header = "".join(f"% {one_line(line)}\n" for line in (r"Needs \usepackage{booktabs}.", *study.notes))
    parts, seen = [header], Counter[str]()
    for table in tables:
        label = "-".join(re.findall("[a-z0-9]+", table.title.lower()))
        seen[label] += 1
        parts.append(to_latex(table, label + f":{seen[label]}" * (seen[label] > 1)))
    return "\n".join(parts)
