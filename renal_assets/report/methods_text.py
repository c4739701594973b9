"""A methods text, from the models and settings that made the tables."""

from collections.abc import Iterator

from renal_assets.report.descriptions import StainSummary
from renal_assets.report.flow import Flow
from renal_assets.report.sources import Sources
from renal_assets.report.statistics_text import statistics_paragraphs
from renal_assets.results.models import ModelShelf
from renal_assets.results.software import software
from renal_assets.study.stains import UNSPECIFIED


def methods_paragraphs(sources: Sources, patients: list[Flow]) -> dict[str, str]:
    """By heading: the patients, each stain, the outcomes, the statistics and the software."""
    statistics = statistics_paragraphs(sources, patients)
    slides = {
        "Slides" if stain == UNSPECIFIED else f"Slides ({stain})": " ".join(_stain(sources, stain))
        for stain in sources.stains
    }
    fitted_with = {row["software"] for row in sources.models.values()} - {software()}
    versions = f"Analyses used {software()}."
    versions += "".join(f" Some models were fitted with {other}." for other in sorted(fitted_with))
    paragraphs = {"Patients": ""} | slides | statistics | {"Software": versions}
    return {heading: text for heading, text in paragraphs.items() if text}


def _stain(sources: Sources, stain: str) -> Iterator[str]:
    features = [feature for feature in sources.features.values() if feature.stain == stain]
    summary = StainSummary(
        stain,
        sources.study.settings,
        {kind: row for (own, kind), row in sources.models.items() if own == stain},
        [row for row in sources.slides.values() if (row["stain"], row["status"]) == (stain, "ok")],
        {feature.feature: feature.artefact for feature in features},
        ModelShelf(sources.study.root).sets().of(stain).segmenter_format() == 1,
        sources.rows,
    )
    stained = f" stained with {stain}" * (stain != "unspecified")
    yield f"We analysed {len(summary.slides)} slides{stained}."
    if reviewed := sum(bool(row["reviewed_by"]) for row in summary.slides):
        yield f"The glomeruli of {reviewed} were reviewed and corrected by eye."
    for method, description in sources.methods.items():
        if not description.meaning or any(feature.method == method for feature in features):
            yield from description.sentences(summary)
