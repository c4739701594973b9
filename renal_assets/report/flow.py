"""From the study's patients to each analysis: how many there were, and why the others were lost."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING

from renal_assets.report.drawing import Figures
from renal_assets.report.sources import Row, Sources, grouped
from renal_assets.report.wording import loss_title, outcome_title, variable_title
from renal_assets.results.layout import ALL_STAINS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Lost = dict[str, list[str]]
"""By reason, the patients."""
_MAX_BOXES, _WIDTH, _LINE_INCHES = 10, 62, 0.17


@dataclass(frozen=True)
class Flow:
    """One stain's. `analyses` have their titles, their number of patients and their losses."""

    stain: str
    n_known: int
    lost: Lost
    analyses: list[tuple[list[str], int, Lost]]

    @property
    def n_included(self) -> int:
        return self.n_known - sum(map(len, self.lost.values()))


def flows(sources: Sources) -> list[Flow]:
    """For each stain, and for all together if there are several."""
    rows = sources.rows("FROM cohort WHERE patient_id IS NOT NULL ORDER BY patient_id, stain")
    patients, found = grouped(rows, "patient_id"), []
    stains = sorted({row["stain"] for row in rows if row["included"]})
    for stain in [*stains, ALL_STAINS] if len(stains) != 1 else stains:
        lost: Lost = {}
        for patient, own in patients.items():
            own = [row for row in own if stain == ALL_STAINS or row["stain"] in (stain, None)]
            if not any(row["included"] for row in own):
                reason = own[0]["reason"] if own else "The patient has no slide of this stain."
                lost.setdefault(reason, []).append(patient)
        found.append(Flow(stain, len(patients), lost, _analyses(sources, stain)))
    return found


def _analyses(sources: Sources, stain: str) -> list[tuple[list[str], int, Lost]]:
    """Those with the same patients are one."""
    alike: dict[object, tuple[list[str], int, Lost]] = {}

    def add(title: str, count: int, losses: list[Row]) -> None:
        lost = {
            why: [row["patient_id"] for row in own]
            for why, own in grouped(losses, "reason").items()
        }
        alike.setdefault(repr(lost), ([], count, lost))[0].append(title)

    losses = grouped(
        sources.rows("FROM prediction_losses WHERE stain = ? ORDER BY ALL", stain), "outcome"
    )
    for row in sources.rows(
        "SELECT outcome, any_value(n) n FROM prediction_metrics WHERE stain = ? AND reason IS NULL "
        "AND validation = 'cross-validation' GROUP BY ALL ORDER BY ALL",
        stain,
    ):
        add(f"prediction of {outcome_title(row['outcome'])}", row["n"], losses[row["outcome"]])
    losses = grouped(sources.rows("FROM sample_losses ORDER BY ALL"), "sample")
    samples = sources.rows(
        "FROM samples WHERE stain = ? AND sample IN (SELECT sample FROM associations WHERE p >= 0) "
        "ORDER BY NOT regexp_matches(variable, '^(egfr|kidney_event)'), sample",
        stain,
    )
    for variable, own in grouped(samples, "variable").items():
        for row in own:
            scores = f" ({variable_title(row['scores'])})" * (len(own) > 1)
            add(f"tests of {variable_title(variable)}{scores}", row["n"], losses[row["sample"]])
    return list(alike.values())


def counted(lost: Lost) -> list[str]:
    """Each reason for a reader, after its number of patients."""
    titles = grouped(
        ({"title": loss_title(why), "n": len(own)} for why, own in lost.items()), "title"
    )
    return [f"{title} ({sum(row['n'] for row in own)})" for title, own in titles.items()]


def add_flow_figure(figures: Figures, flow: Flow) -> None:
    def lines(*texts: str) -> str:
        return "\n".join(textwrap.fill(textwrap.shorten(text, 400), _WIDTH) for text in texts)

    boxes = [(False, f"{flow.n_known} patients")]
    if flow.lost:
        boxes.append(
            (True, lines(f"{flow.n_known - flow.n_included} left out:", *counted(flow.lost)))
        )
    boxes.append((False, f"{flow.n_included} in the statistics"))
    for titles, count, lost in flow.analyses[:_MAX_BOXES]:
        without = [f"Left out: {'; '.join(counted(lost))}"] * bool(lost)
        boxes.append((True, lines(f"{count} in the {', '.join(titles)}", *without)))

    def draw(figure: "Figure") -> None:
        heights = [text.count("\n") + 3 for _, text in boxes]
        figure.set_size_inches(6.4, (sum(heights) + 2) * _LINE_INCHES)
        axes = figure.add_subplot(xlim=(0, 1), ylim=(sum(heights), 0))
        axes.set_axis_off()
        middles = [sum(heights[:index]) + own / 2 for index, own in enumerate(heights)]
        axes.plot([0.14, 0.14], [middles[0], middles[-1]], "k", lw=0.8)
        for (aside, text), middle in zip(boxes, middles, strict=True):
            if aside:
                axes.plot([0.14, 0.28], [middle, middle], "k", lw=0.8)
            frame = {"boxstyle": "square,pad=0.5", "facecolor": "white", "linewidth": 0.8}
            place = (0.28, "left") if aside else (0.14, "center")
            axes.text(place[0], middle, text, ha=place[1], va="center", bbox=frame)

    if flow.n_included:
        more = len(flow.analyses) - _MAX_BOXES
        caption = "Each analysis's patients." + f" {more} more are in the table." * (more > 0)
        figures.add("flow", "Flow of patients", caption, boxes, draw)
