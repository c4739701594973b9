"""From the study's patients to each analysis: how many there were, and why the others were lost."""

import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from renal_assets.report.drawing import Figures
from renal_assets.report.sources import Row, Sources, grouped
from renal_assets.report.wording import listed, loss_title, outcome_title, variable_title
from renal_assets.results.layout import ALL_STAINS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Lost = dict[str, list[str]]
"""By reason, the patients."""
_MAX_BOXES, _WIDTH, _LINE_INCHES = 10, 62, 0.17


@dataclass
class Analyses:
    """Those that have the same patients. `scores` are named where others have more patients."""

    n: int
    lost: Lost
    predicted: list[str] = field(default_factory=list)
    tested: list[str] = field(default_factory=list)
    scores: list[str] = field(default_factory=list)
    is_main: bool = False

    @property
    def title(self) -> str:
        tests = f"tests of {listed(self.scores) or 'the scores'} against {listed(self.tested)}"
        parts = [f"prediction of {listed(self.predicted)}"] * bool(self.predicted)
        return "; ".join(parts + [tests] * bool(self.tested))


@dataclass(frozen=True)
class Flow:
    """One stain's."""

    stain: str
    n_known: int
    lost: Lost
    analyses: list[Analyses]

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


def _analyses(sources: Sources, stain: str) -> list[Analyses]:
    alike: dict[str, Analyses] = {}

    def those_with(count: int, losses: list[Row], scores: str = "") -> Analyses:
        by_reason = grouped(losses, "reason").items()
        lost = {why: [row["patient_id"] for row in own] for why, own in by_reason}
        return alike.setdefault(repr((lost, scores)), Analyses(count, lost))

    rows = sources.rows("FROM prediction_losses WHERE stain = ? ORDER BY ALL", stain)
    losses = grouped(rows, "outcome")
    for row in sources.rows(
        "SELECT outcome, any_value(n) n FROM prediction_metrics WHERE stain = ? AND reason IS NULL "
        "AND validation = 'cross-validation' GROUP BY ALL ORDER BY ALL",
        stain,
    ):
        own = those_with(row["n"], losses[row["outcome"]])
        own.predicted, own.is_main = [*own.predicted, outcome_title(row["outcome"])], True
    losses = grouped(sources.rows("FROM sample_losses ORDER BY ALL"), "sample")
    for row in sources.rows(
        "SELECT *, row_number() OVER (PARTITION BY variable ORDER BY n DESC, sample) = 1 "
        "is_fullest "
        "FROM samples JOIN (SELECT sample, bool_or(role = 'primary') is_primary FROM associations "
        "WHERE p >= 0 GROUP BY sample) USING (sample) WHERE stain = ? ORDER BY NOT is_primary, "
        "NOT is_fullest, NOT regexp_matches(variable, '^(egfr|kidney_event)'), sample",
        stain,
    ):
        scores = "" if row["is_fullest"] else variable_title(row["scores"])
        own = those_with(row["n"], losses[row["sample"]], scores)
        own.tested.append(variable_title(row["variable"]))
        own.scores = scores.split(", ") if scores else []
        own.is_main |= row["is_fullest"] or row["is_primary"]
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
    shown = [own for own in flow.analyses if own.is_main][:_MAX_BOXES]
    for own in shown:
        without = [f"Left out: {'; '.join(counted(own.lost))}"] * bool(own.lost)
        boxes.append((True, lines(f"{own.n} in the {own.title}", *without)))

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
        caption = "Each analysis's patients."
        if len(shown) < len(flow.analyses):
            caption += " Some scores are known in fewer, and some variables too: see the table."
        figures.add("flow", "Flow of patients", caption, boxes, draw)
