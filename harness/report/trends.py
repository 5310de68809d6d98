"""The page that `history` draws."""

from matplotlib import dates

from harness.analysis.history import TRENDS, Accepted, History, Series
from harness.report.html import render_page
from harness.report.nightly import accepted_lines, failure_lines, history_sentence, metric_name, step_table
from harness.report.style import GREY, Chart, Looks, add_legend, new_axes, plain_log, styled
from harness.report.tables import figure


def _chart(series: Series, metric: str, looks: Looks, accepted: list[Accepted]) -> Chart | None:
    trends = [trend for trend in series.trends if trend.metric == metric]
    if not trends:
        return None
    axes = new_axes(legend_entries=len(trends) + 2)
    lines = {trend.model: (trend.started, trend.values) for trend in trends}
    every = max(len(trend.values) for trend in trends) // 15 + 1
    add_legend(axes, looks.draw(axes, lines, linewidth=1, markevery=every))
    for trend in trends:
        for step in trend.steps:
            colour = looks.colours[trend.model] if step.cause == "model" else GREY
            axes.axvline(step.started, color=colour, linewidth=1.2)
            value = trend.values[trend.started.index(step.started)]
            axes.scatter([step.started], [value], s=170, facecolor="none", edgecolor=colour, linewidth=1.5, zorder=3)
    drawn = {started for trend in trends for started in trend.started}
    marked = {one.started for one in accepted if one.suite == series.suite} & drawn
    for started in marked:
        axes.axvline(started, color=GREY, linewidth=1, linestyle=":")
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    title = metric_name(series, metric).capitalize()
    values = [value for trend in trends for value in trend.values]
    # Replays of the same seeds give equal values, for which matplotlib finds no range.
    axes.set_ylim(min(values) / 1.05, max(values) * 1.05)
    axes.set(ylabel=f"{title}, {'ms' if metric == 'final latency' else 's'}", yscale="log")
    plain_log(axes.yaxis)
    caption = "Geometric means over seeds. A ring marks a step's first night; a grey one is the machine's."
    if marked:
        caption += " A dotted line marks a night that was accepted."
    if metric == "time to target":
        caption += f" The target is the first night's, {figure(series.target_ms, ' ms')}."
    return Chart(metric, title, caption, axes.figure)


def history_page(history: History) -> str:
    looks = Looks(list(dict.fromkeys(trend.model for series in history.series for trend in series.trends)))
    with styled():
        sections = [
            (
                f"{series.suite}: {series.network} on {series.target}{'' if series.is_current else ' (ended)'}",
                [chart for metric in TRENDS if (chart := _chart(series, metric, looks, history.accepted))],
            )
            for series in history.series
            if series.trends
        ]
    return render_page(
        "history.html",
        title="tunebench: history",
        verdict=history_sentence(history),
        notes=failure_lines(history.failures) + accepted_lines(history) + history.notes,
        colours=looks.colours,
        table=step_table(history),
        sections=sections,
    )
