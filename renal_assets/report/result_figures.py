"""Figures of the scores and the statistics."""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from renal_assets.report.drawing import BLUE, GREY, ORANGE, Figures, panels, wrapped
from renal_assets.report.sources import Row, Sources, biopsy_label, grouped
from renal_assets.report.wording import p_value, variable_title
from renal_assets.results.snapshot import identifier

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PANELS, _MAX_VARIABLES, _MAX_CHANGES = 6, 40, 30


def add_result_figures(figures: Figures, sources: Sources) -> None:
    tests = sources.rows(
        "FROM associations WHERE stain = ? AND survives IS NOT NULL ORDER BY role DESC, rank, p",
        figures.stain,
    )
    _histograms(figures, sources)
    if tests:
        _overview(figures, sources, tests)
        _scatter(figures, sources, tests)
    _changes(figures, sources)


def _histograms(figures: Figures, sources: Sources) -> None:
    words = [word for word in sources.clusters(figures.stain, "words") if not word.artefact]
    rows = (
        sources.rows(
            "FROM patient_histograms WHERE stain = ? ORDER BY poly_x1, patient_id, biopsy_id",
            figures.stain,
        )
        if words
        else []
    )
    shown = (
        [rows[i] for i in np.unique(np.linspace(0, len(rows) - 1, _MAX_PANELS).round().astype(int))]
        if rows
        else []
    )

    def draw(figure: "Figure") -> None:
        places, curve = np.linspace(-1, 1, len(words)), np.linspace(-1, 1, 60)
        top = 1.1 * max(row[word.feature] for row in shown for word in words)
        for axes, row in zip(panels(figure, len(shown), 3, (3.5, 2.2)), shown, strict=True):
            axes.bar(
                places,
                [row[w.feature] for w in words],
                1.7 / len(words),
                color=[w.colour for w in words],
            )
            axes.plot(
                curve, np.polyval([row[f"poly_x{power}"] for power in range(4, -1, -1)], curve), "k"
            )
            step = -(-len(words) // 15)
            axes.set_xticks(places[::step], [word.number for word in words[::step]])
            axes.set(
                title=wrapped(biopsy_label(row)),
                xlabel="Word",
                ylabel="Share of tiles",
                ylim=(0, top),
            )

    if shown:
        caption = (
            "Biopsies from across the cohort's range, each with the polynomial through its shares."
        )
        figures.add("histograms", "Histograms of words", caption, (shown, words), draw)


def _overview(figures: Figures, sources: Sources, tests: list[Row]) -> None:
    variables = sorted(list(dict.fromkeys(row["variable"] for row in tests))[:_MAX_VARIABLES])
    tested = {row["feature"] for row in tests}
    features = [
        f for f in sources.features.values() if f.stain == figures.stain and f.feature in tested
    ]
    places = {feature.feature: index for index, feature in enumerate(features)}
    shown = [row for row in tests if row["variable"] in variables]

    def draw(figure: "Figure") -> None:
        [axes] = panels(
            figure,
            1,
            1,
            (
                max(6, 2 + 0.2 * sum(1 + len(f.title) // 40 for f in features)),
                3.2 + 0.3 * len(variables),
            ),
        )
        axes.scatter(
            [places[row["feature"]] for row in shown],
            [variables.index(row["variable"]) for row in shown],
            [8 + 22 * min(6, -np.log10(max(row["p"], 1e-300))) for row in shown],
            [
                GREY if row["estimate"] is None else ORANGE if row["estimate"] > 0 else BLUE
                for row in shown
            ],
            edgecolors=["black" if row["survives"] else "none" for row in shown],
            linewidths=1.6,
        )
        axes.set_xticks(range(len(features)), [wrapped(f.title, 40) for f in features], rotation=90)
        axes.set_yticks(range(len(variables)), [wrapped(variable_title(v), 28) for v in variables])
        axes.set(xlim=(-1, len(features)), ylim=(len(variables) - 0.4, -0.6))

    caption = (
        "A larger dot is a smaller P; a black ring survives correction. "
        "Orange rises with the score, "
        "blue falls, and grey is a test across several levels."
    )
    figures.add(
        "associations", "Every score against every variable", caption, (shown, features), draw
    )


def _scatter(figures: Figures, sources: Sources, tests: list[Row]) -> None:
    levels = {row["variable"]: row["levels"] for row in sources.rows("FROM variables")}
    shown = [row for row in tests if row["test"] != "cox"][:_MAX_PANELS]
    points = [
        sources.connection.execute(
            f"SELECT scores.score, clinical.{identifier(row['variable'])} "
            "FROM scores JOIN clinical USING (patient_id, biopsy_id) "
            "WHERE is_index AND scores.stain = ? AND scores.feature = ? AND patient_id NOT IN "
            "(SELECT patient_id FROM sample_losses WHERE sample = ?)",
            [figures.stain, row["feature"], row["sample"]],
        ).fetchall()
        for row in shown
    ]
    points = [sorted(pair for pair in own if pair[1] is not None) for own in points]
    shown, points = list(itertools.compress(shown, points)), list(filter(None, points))
    features = [sources.features[figures.stain, row["feature"]] for row in shown]

    def draw(figure: "Figure") -> None:
        for axes, row, own, feature in zip(
            panels(figure, len(shown), 3, (3.5, 2.9)), shown, points, features, strict=True
        ):
            (scores, values), names = (
                zip(*own, strict=True),
                [wrapped(feature.title), wrapped(variable_title(row["variable"]))],
            )
            style = {"s": 16, "color": feature.colour, "edgecolors": "black", "linewidths": 0.3}
            if row["test"] in ("linear", "mixed"):
                axes.scatter(scores, values, **style)
                if row["scale"] == "log" and min(values) > 0:
                    axes.set_yscale("log")
                elif row["test"] == "linear" and not row["scale"]:
                    ends = [min(scores), max(scores)]
                    axes.plot(ends, np.polyval(np.polyfit(scores, values, 1), ends), "k", lw=1)
            else:
                order, jitter = (
                    levels[row["variable"]].split(" | "),
                    np.random.default_rng(0).uniform(-0.15, 0.15, len(own)),
                )
                axes.scatter(
                    [order.index(str(v)) if str(v) in order else np.nan for v in values] + jitter,
                    scores,
                    **style,
                )
                axes.set_xticks(range(len(order)), [wrapped(level, 12) for level in order])
                names.reverse()
            verdict = "* survives correction" if row["survives"] else "does not survive correction"
            adjusted = ("\n" + wrapped(f"P adjusted for {row['covariates']}", 44)) * bool(
                row["covariates"]
            )
            title = f"P {p_value(row['p'])}, {verdict}{adjusted}"
            axes.set(xlabel=names[0], ylabel=names[1], title=title)

    if shown:
        caption = (
            "The primary tests, then those with the smallest P. Every other is on its score's "
            "page. "
            "The dots are each test's patients. They and the lines are not adjusted."
        )
        figures.add("scores", "Score against variable", caption, (shown, points, features), draw)


def _changes(figures: Figures, sources: Sources) -> None:
    rows = sources.rows(
        "FROM score_changes WHERE stain = ? AND regexp_matches(feature, "
        "'^(word|cluster)_[0-9]') ORDER BY patient_id, from_biopsy",
        figures.stain,
    )
    pairs = dict(
        list(grouped(rows, "patient_id", "from_biopsy", "to_biopsy").items())[:_MAX_CHANGES]
    )
    features = [
        f
        for m in ("words", "glomeruli")
        for f in sources.clusters(figures.stain, m)
        if not f.artefact
    ]

    def draw(figure: "Figure") -> None:
        [axes] = panels(figure, 1, 1, (max(6, 3 + 0.25 * len(features)), 2.6 + 0.3 * len(pairs)))
        changes = [{row["feature"]: row["change"] for row in own} for own in pairs.values()]
        table = np.array([[own.get(f.feature, np.nan) for f in features] for own in changes])
        limit = np.nanmax(np.abs(table)) or 1
        figure.colorbar(
            axes.imshow(table, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto"),
            label="Change",
        )
        axes.set_xticks(range(len(features)), [wrapped(f.title, 40) for f in features], rotation=90)
        axes.set_yticks(
            range(len(pairs)),
            [f"{wrapped(key[0], 20)}, {own[0]['days']} days" for key, own in pairs.items()],
        )

    if pairs:
        caption = (
            f"The later score less the earlier, for up to {_MAX_CHANGES} pairs "
            "of successive biopsies."
        )
        figures.add("changes", "Change between biopsies", caption, (pairs, features), draw)
