"""The overview, and a page for each score."""

from collections import Counter

from renal_assets.report.biopsy_pages import place_href
from renal_assets.report.methods_text import methods_paragraphs
from renal_assets.report.site import Site, script
from renal_assets.report.sources import Row, Sources, biopsy_href, biopsy_label, grouped
from renal_assets.report.wording import (
    effect,
    outcome_title,
    survives,
    variable_title,
    without_flagged,
)

_MAX_FINDINGS, _MAX_LISTED = 12, 40
Galleries = dict[str, dict[str, list[Row]]]
"""By stain and method."""


def _tests(sources: Sources) -> list[Row]:
    rows = sources.rows(
        "FROM associations ORDER BY role DESC, feature LIKE 'poly%', p, stain, "
        "feature, variable, level"
    )
    return [
        row
        | {
            "effect": effect(row),
            "survives": survives(row),
            "without_flagged": without_flagged(row),
            "title": variable_title(row["variable"]),
        }
        | {"score": sources.features.get((row["stain"], row["feature"]))}
        for row in rows
    ]


def write_cohort_pages(
    site: Site,
    sources: Sources,
    galleries: Galleries,
    slides: dict[str, Row],
    shared: Row,
    extra: Row,
) -> None:
    tests = _tests(sources)
    site.write("cohort.js", script("cohort", _cohort_data(sources)))
    by_feature, pictures = grouped(tests, "stain", "feature"), {}
    for key, feature in sources.features.items():
        rows = galleries[feature.stain].get(feature.method, [])
        own = [
            row | {"href": place_href(sources, row)}
            for row in rows
            if row["cluster"] == feature.number
        ]
        pictures[feature.key] = [row["picture"] for row in own if row["kind"] == "typical"][:3]
        words = (
            sources.clusters(feature.stain, "words")
            if feature.method in ("words", "spatial") and not own
            else []
        )
        values = {
            "examples": dict(grouped(own, "kind")),
            "tests": by_feature.get(key, []),
            "related": words,
        }
        site.page(
            feature.href,
            "feature.html",
            title=feature.title,
            feature=feature,
            meaning=feature.description.meaning,
            **values,
            **shared,
        )
    headline = [row for row in tests if row["test"] != "dunnett"]
    found = [
        row for row in headline if row["role"] == "exploratory" and row["survives"] and row["score"]
    ]
    doubtful = [
        row for row in slides.values() if row["status"] in ("failed", "pending") or row["flags"]
    ]
    predictions = sources.rows("FROM prediction_metrics")
    site.page(
        "index.html",
        "overview.html",
        title="Overview",
        primary=[row for row in headline if row["role"] == "primary"][:_MAX_LISTED],
        findings=found[:_MAX_FINDINGS],
        n_findings=len(found),
        n_tests=sum(row["p"] is not None for row in tests),
        no_estimate=Counter(row["reason"] for row in headline if row["reason"]).most_common(5),
        grades=[row for row in headline if row["method"] == "mest_c" and row["survives"]][
            :_MAX_LISTED
        ],
        predictions=[row | {"title": outcome_title(row["outcome"])} for row in predictions],
        pictures=pictures,
        features={
            key: [f for f in sources.features.values() if (f.stain, f.method) == key]
            for key in dict.fromkeys((f.stain, f.method) for f in sources.features.values())
        },
        described={name: (own.title, own.meaning) for name, own in sources.methods.items()},
        statuses=Counter(row["status"] for row in slides.values()),
        n_patients=len({row["patient_id"] for row in slides.values()} - {None}),
        flow=sources.rows(
            "SELECT stain, reason, count(*) n FROM cohort GROUP BY ALL ORDER BY "
            "stain, reason NULLS FIRST"
        ),
        baseline=[
            row | {"title": variable_title(row["variable"])}
            for row in sources.rows("FROM baseline_characteristics")
        ],
        batches=[
            row | {"score": sources.features.get((row["stain"], row["feature"]))}
            for row in sources.rows(
                f"FROM batch_effects WHERE flagged ORDER BY explained DESC LIMIT {_MAX_LISTED}"
            )
        ],
        stability=[row for row in sources.models.values() if row["seed_ari"] is not None],
        notes=sources.rows(f"FROM clinical_notes LIMIT {_MAX_LISTED}"),
        has_clinical=bool(sources.rows("FROM clinical LIMIT 1")),
        doubtful=sorted(
            ({k: v for k, v in row.items() if k != "crops"} for row in doubtful),
            key=lambda row: row["status"],
        )[:_MAX_LISTED],
        n_doubtful=len(doubtful),
        methods=methods_paragraphs(sources),
        **shared,
        **extra,
    )


def _cohort_data(sources: Sources) -> Row:
    """What the pages draw for themselves, so that a new biopsy changes no other biopsy's page."""
    biopsies: dict[tuple[str, str], int] = {}
    links: list[list[str]] = []
    scores: dict[str, list[list[float]]] = {}
    for row in sources.rows(
        "SELECT patient_id, biopsy_id, stain, list(feature) features, list(score) scores "
        "FROM scores GROUP BY ALL ORDER BY 1, 2, 3"
    ):
        index = biopsies.setdefault((row["patient_id"], row["biopsy_id"]), len(biopsies))
        if index == len(links):
            links.append([biopsy_label(row), biopsy_href(row)])
        for feature, score in zip(row["features"], row["scores"], strict=True):
            scores.setdefault(sources.features[row["stain"], feature].key, []).append(
                [index, float(f"{score:.6g}")]
            )
    clinical = [
        row
        for row in sources.rows("FROM clinical WHERE is_index")
        if (row["patient_id"], row["biopsy_id"]) in biopsies
    ]
    variables = {
        variable["variable"]: {
            "title": variable_title(variable["variable"]),
            "levels": variable["levels"] and variable["levels"].split(" | "),
            "values": {
                biopsies[row["patient_id"], row["biopsy_id"]]: row[variable["variable"]]
                for row in clinical
            },
        }
        for variable in sources.rows("FROM variables WHERE kind NOT IN ('date', 'text')")
    }
    return {"biopsies": links, "scores": scores, "variables": variables}
