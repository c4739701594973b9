"""Kaplan-Meier and cumulative incidence curves, with the numbers at risk."""

import functools
from typing import TYPE_CHECKING, Any

from renal_assets.report.drawing import BLUE, GREY, ORANGE, Figures, wrapped
from renal_assets.report.sources import Row, Sources, grouped
from renal_assets.report.wording import event_title, variable_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = {"all": "black", "low": BLUE, "middle": GREY, "high": ORANGE}
_MAX_FIGURES = 8


def add_survival_figures(figures: Figures, sources: Sources) -> None:
    rows = sources.rows("FROM survival_curves WHERE stain = ? ORDER BY rowid", figures.stain)
    sets = list(grouped(rows, "variable", "level", "feature").values())
    for number, own in enumerate(sets[:_MAX_FIGURES], start=1):
        score = sources.features.get((figures.stain, own[0]["feature"]))
        title = f"Time to {event_title(own[0])}" + (
            f", by thirds of {score.title}" if score else ""
        )
        caption = (
            "Unadjusted, with 95% intervals. Kaplan-Meier's curve takes a competing event as "
            "censoring."
        )
        caption += " Unless the test is primary, this score was chosen for its small P." * bool(
            score
        )
        figures.add(f"survival-{number}", title, caption, own, functools.partial(_draw, own))


def _draw(rows: list[Row], figure: "Figure") -> None:
    groups, end = grouped(rows, "third"), max(row["time"] for row in rows) or 1
    figure.set_size_inches(9.5, 3.3 + 0.2 * len(groups))
    curves, tables = figure.subplots(2, 2, sharex=True, height_ratios=[15, 1 + len(groups)])
    labels = {"survival": "Free of the event (Kaplan-Meier)", "incidence": "Cumulative incidence"}
    for axes, table, (name, label) in zip(curves, tables, labels.items(), strict=True):
        for third, own in groups.items():
            start, times = float(name == "survival"), [0, *(row["time"] for row in own)]
            value, low, high = (
                [start, *(row[name] if row[key] is None else row[key] for row in own)]
                for key in (name, f"{name}_low", f"{name}_high")
            )
            axes.step(times, value, where="post", color=_COLOURS[third], label=third)
            axes.fill_between(
                times, low, high, step="post", color=_COLOURS[third], alpha=0.13, lw=0
            )
        time = wrapped(variable_title(rows[0]["time_variable"]).removeprefix("kidney event "))
        axes.set(ylabel=label, xlabel=time, xlim=(-0.04 * end, 1.02 * end), ylim=(0, 1.02))
        axes.tick_params(labelbottom=True)
        _numbers_at_risk(table, groups, [tick for tick in axes.get_xticks() if 0 <= tick <= end])
    if len(groups) > 1:
        curves[1].legend(loc="upper left")


def _numbers_at_risk(axes: Any, groups: dict[str, list[Row]], ticks: list[float]) -> None:
    for place, (third, own) in enumerate(groups.items()):
        for tick in ticks:
            count = next((row["n_at_risk"] for row in own if row["time"] >= tick), 0)
            axes.text(tick, place, count, ha="center", va="center", color=_COLOURS[third])
    axes.set_yticks(range(len(groups)), list(groups))
    axes.set(ylim=(len(groups) - 0.5, -0.5), frame_on=False)
    axes.set_title("Number at risk", loc="left")
    axes.tick_params(length=0, labelbottom=False)
