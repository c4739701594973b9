"""The overview, and a page for each score."""

from collections import Counter

from renal_assets.report.biopsy_pages import place_href
from renal_assets.report.findings import MAX_LISTED, findings, read_tests
from renal_assets.report.flow import Flow
from renal_assets.report.site import Site, script
from renal_assets.report.sources import Row, Sources, biopsy_href, biopsy_label, grouped
from renal_assets.report.tripod import checklist
from renal_assets.report.wording import variable_title
from renal_assets.results.layout import ALL_STAINS

Galleries = dict[str, dict[str, list[Row]]]
"""By stain and method."""


def write_cohort_pages(
    site: Site,
    sources: Sources,
    galleries: Galleries,
    slides: dict[str, Row],
    shared: Row,
    extra: Row,
) -> None:
    tests = read_tests(sources)
    site.write("cohort.js", script("cohort", _cohort_data(sources)))
    makeup = grouped(sources.rows("FROM cluster_makeup"), "stain", "feature")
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
            "makeup": makeup[key],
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
    doubtful = [
        row for row in slides.values() if row["status"] in ("failed", "pending") or row["flags"]
    ]
    predictions = sources.rows(
        "FROM prediction_metrics WHERE n IS NOT NULL OR reason NOT LIKE 'The clinical tables "
        "give no%' "
        "ORDER BY stain <> ?, rowid",
        ALL_STAINS,
    )
    site.page(
        "index.html",
        "overview.html",
        title="Overview",
        **findings(tests),
        predictions=grouped(predictions, "outcome", "stain", "validation"),
        pictures=pictures,
        features={
            key: [f for f in sources.features.values() if (f.stain, f.method) == key]
            for key in dict.fromkeys((f.stain, f.method) for f in sources.features.values())
        },
        described={name: (own.title, own.meaning) for name, own in sources.methods.items()},
        statuses=Counter(row["status"] for row in slides.values()),
        n_patients=len({row["patient_id"] for row in slides.values()} - {None}),
        batches=[
            row | {"score": sources.features.get((row["stain"], row["feature"]))}
            for row in sources.rows(
                f"FROM batch_effects WHERE flagged ORDER BY explained DESC LIMIT {MAX_LISTED}"
            )
        ],
        stability=[row for row in sources.models.values() if row["seed_ari"] is not None],
        notes=sources.rows(f"FROM clinical_notes LIMIT {MAX_LISTED}"),
        has_clinical=bool(sources.rows("FROM clinical LIMIT 1")),
        doubtful=sorted(
            ({k: v for k, v in row.items() if k != "crops"} for row in doubtful),
            key=lambda row: row["status"],
        )[:MAX_LISTED],
        n_doubtful=len(doubtful),
        **shared,
        **extra,
    )


def write_manuscript_page(
    site: Site,
    sources: Sources,
    patients: list[Flow],
    figures: list[Row],
    methods: Row,
    shared: Row,
) -> None:
    stain = patients[-1].stain if patients else None
    site.page(
        "manuscript.html",
        "manuscript.html",
        title="For the manuscript",
        flows=patients,
        figures=[row for row in figures if row["name"] == "flow"],
        baseline=sources.rows(
            "FROM baseline_characteristics t LEFT JOIN (SELECT variable, unit FROM variables) "
            "USING (variable) WHERE stain = ? ORDER BY t.rowid",
            stain,
        ),
        methods=methods,
        checklist=checklist(sources),
        **shared,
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
    index_of = {
        row["patient_id"]: biopsies[row["patient_id"], row["biopsy_id"]] for row in clinical
    }
    lost = {
        sample: [index_of[row["patient_id"]] for row in own]
        for sample, own in grouped(sources.rows("FROM sample_losses"), "sample").items()
    }
    titles = {
        own.key: f"{own.title} ({own.stain})"
        for own in sources.features.values()
        if own.key in scores
    }
    return {
        "titles": titles,
        "biopsies": links,
        "scores": scores,
        "variables": variables,
        "lost": lost,
    }
