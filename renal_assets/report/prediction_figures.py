"""Figures of the outcome models."""

from typing import TYPE_CHECKING, Any

from renal_assets.report.drawing import BLUE, GREEN, GREY, ORANGE, Figures, panels, wrapped
from renal_assets.report.sources import Row, Sources, grouped
from renal_assets.report.wording import outcome_title, variable_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = {"clinical + pathology": "black", "histology": BLUE, "combined": ORANGE, "top7": GREEN}
_OWN = "WHERE stain = ? AND validation = 'cross-validation'"
_MAX_TERMS = 12


def add_prediction_figures(figures: Figures, sources: Sources) -> None:
    metrics = sources.rows(f"FROM prediction_metrics {_OWN} AND reason IS NULL", figures.stain)
    if binary := grouped((row for row in metrics if row["measure"] == "auc"), "outcome"):
        _roc(figures, sources, binary)
    if metrics:
        _calibration(figures, sources)
        _importance(figures, sources)


def _style(name: str) -> dict[str, Any]:
    plain = name.removesuffix(" (logistic)")
    dashes = (
        "-"
        if plain in ("histology", "combined", "top7")
        else "--"
        if name in _COLOURS or name == "clinical"
        else ":"
    )
    return {"color": _COLOURS.get(plain, GREY), "linestyle": dashes}


def _roc(figures: Figures, sources: Sources, metrics: dict[str, list[Row]]) -> None:
    points = sources.rows(f"FROM roc_points {_OWN} ORDER BY threshold DESC", figures.stain)
    curves = grouped(points, "outcome", "feature_set")

    def draw(figure: "Figure") -> None:
        for axes, (outcome, rows) in zip(
            panels(figure, len(metrics), 2, (4.6, 4.4)), metrics.items(), strict=True
        ):
            axes.plot([0, 1], [0, 1], color="#cccccc", lw=0.8)
            for row in rows:
                curve, name = curves[outcome, row["feature_set"]], row["feature_set"]
                false, true = (
                    [1 - p["specificity"] for p in curve],
                    [p["sensitivity"] for p in curve],
                )
                axes.plot(
                    false, true, label=f"{wrapped(name)}: AUC {row['auc']:.2f}", **_style(name)
                )
            names = {"xlabel": "1 \N{MINUS SIGN} specificity", "ylabel": "Sensitivity"}
            axes.set(title=wrapped(outcome_title(outcome)), aspect=1, **names)
            axes.legend(loc="lower right")

    caption = (
        "Cross-validated by patient. The scores add something only where they beat every broken "
        "line."
    )
    figures.add("roc", "Prediction", caption, (metrics, curves), draw)


def _calibration(figures: Figures, sources: Sources) -> None:
    shown = (
        "feature_set IN ('clinical', 'clinical + pathology', 'combined') AND observed IS NOT NULL"
    )
    outcomes = grouped(
        sources.rows(f"FROM calibration {_OWN} AND {shown}", figures.stain), "outcome"
    )

    def draw(figure: "Figure") -> None:
        for axes, (outcome, rows) in zip(
            panels(figure, len(outcomes), 3, (3.5, 3.2)), outcomes.items(), strict=True
        ):
            for name, own in grouped(rows, "feature_set").items():
                predicted, observed = (
                    [row[key] for row in own] for key in ("predicted", "observed")
                )
                axes.plot(predicted, observed, marker="o", markersize=3, label=name, **_style(name))
            axes.axline((rows[0]["observed"],) * 2, slope=1, color="#cccccc", lw=0.8)
            axes.set(title=wrapped(outcome_title(outcome)), xlabel="Predicted", ylabel="Observed")
            axes.legend()

    if outcomes:
        caption = (
            "Groups of patients with like held-out predictions. A right model lies on the diagonal."
        )
        figures.add("calibration", "Calibration", caption, outcomes, draw)


def _importance(figures: Figures, sources: Sources) -> None:
    sql = (
        f"FROM feature_importance {_OWN} AND coalesce(gini_rank, coefficient_rank) <= {_MAX_TERMS} "
        "AND feature_set IN ('combined', 'histology') QUALIFY feature_set = min(feature_set) OVER "
        "(PARTITION BY outcome) ORDER BY outcome, coalesce(gini, abs(coefficient)), feature"
    )
    outcomes = grouped(sources.rows(sql, figures.stain), "outcome")
    for row in (row for rows in outcomes.values() for row in rows):
        key = row["feature_stain"] or figures.stain, row["feature"]
        score = None if row["method"] == "clinical" else sources.features[key]
        title = score.title if score else variable_title(row["feature"])
        row["title"] = ", ".join(filter(None, [row["feature_stain"], title, row["level"]]))
        row["colour"] = score.colour if score else "black"

    def draw(figure: "Figure") -> None:
        for axes, (outcome, rows) in zip(
            panels(figure, len(outcomes), 2, (5.5, 3.4)), outcomes.items(), strict=True
        ):
            key = "coefficient" if rows[0]["gini"] is None else "gini"
            axes.barh(range(len(rows)), [r[key] for r in rows], color=[r["colour"] for r in rows])
            axes.set_yticks(range(len(rows)), [wrapped(row["title"]) for row in rows])
            label = "Gini importance" if key == "gini" else "Coefficient per standard deviation"
            axes.set(title=wrapped(outcome_title(outcome)), xlabel=label)

    if outcomes:
        figures.add(
            "importance", "What the models use", "Clinical features are black.", outcomes, draw
        )
