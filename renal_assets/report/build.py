"""Build results/report."""

import shutil
from pathlib import Path

from renal_assets.imaging.pictures import load_picture, save_picture, thumbnail
from renal_assets.report.biopsy_pages import write_biopsy_pages
from renal_assets.report.cohort_pages import Galleries, write_cohort_pages, write_manuscript_page
from renal_assets.report.drawing import Figures
from renal_assets.report.exports import export_tables
from renal_assets.report.flow import Flow, add_flow_figure, flows
from renal_assets.report.galleries import gallery
from renal_assets.report.methods_text import methods_paragraphs
from renal_assets.report.model_figures import add_model_figures
from renal_assets.report.prediction_figures import add_prediction_figures
from renal_assets.report.rating_pages import write_rating_pages
from renal_assets.report.result_figures import add_result_figures
from renal_assets.report.site import PACKAGE, Site
from renal_assets.report.sources import (
    Published,
    Row,
    Sources,
    biopsy_label,
)
from renal_assets.report.survival_figures import add_survival_figures
from renal_assets.results.exports import mirror
from renal_assets.results.layout import ALL_STAINS, CLUSTERED
from renal_assets.results.query import connected
from renal_assets.results.store import Store
from renal_assets.study.folder import Study

_KEY_FIGURES = ("words", "glomeruli", "umap")  # which show no patient id and no clinical value


def build_report(study: Study, published: Published, notices: list[str], previews: Path) -> int:
    """Bring the report up to the snapshot, and put its key pictures in `previews`.

    Returns:
        How many pages had to be written.
    """
    site = Site(store := Store(study.root), store.root / "report")
    with connected(study.root) as connection:
        figures, slides = write_report(site, Sources(study, connection, published), notices)
    for row in (row for row in figures if row["name"] in _KEY_FIGURES):
        picture = load_picture(site.root / f"{row['path']}.png")[..., :3]
        save_picture(previews / f"{row['stain']} {row['name']}.jpg", thumbnail(picture, 900))
    exports = {
        f"{name}.geojson": site.root / s["qupath"] for name, s in slides.items() if s["qupath"]
    }
    mirror(store.root / "qupath", exports)
    return sum(name.endswith(".html") for name in site.written)


def write_report(
    site: Site, sources: Sources, notices: list[str]
) -> tuple[list[Row], dict[str, Row]]:
    """Gives the figures, and the slides with their files."""
    name = "Shared report" if sources.is_shared else sources.study.root.name
    shared = {
        "study": name,
        "synthetic": sources.study.is_synthetic,
        "is_shared": sources.is_shared,
    }
    site.keep(
        "static",
        None,
        lambda path: shutil.copytree(PACKAGE / "static", path, copy_function=shutil.copyfile),
    )
    patients = flows(sources) if sources.rows("FROM clinical LIMIT 1") else []
    figures, galleries = _figures(site, sources, patients)
    slides = write_biopsy_pages(site, sources, shared)
    listed = [
        {k: v for k, v in row.items() if k != "crops"} | {"label": biopsy_label(row)}
        for row in slides.values()
    ]
    listed.sort(key=lambda row: row["label"])
    site.page("biopsies.html", "biopsies.html", title="Biopsies", slides=listed, **shared)
    site.page("compare.html", "compare.html", title="Side by side", slides=listed, **shared)
    tables = export_tables(site, sources)
    site.page(
        "figures.html",
        "figures.html",
        title="Figures and tables",
        figures=figures,
        tables=tables,
        **shared,
    )
    methods = methods_paragraphs(sources, patients)
    write_manuscript_page(site, sources, patients, figures, methods, shared)
    write_rating_pages(site, sources, shared)
    extra = {"figures": figures, "notices": notices[:20], "methods": methods}
    write_cohort_pages(site, sources, galleries, slides, shared, extra)
    site.finish()
    return figures, slides


def _figures(site: Site, sources: Sources, patients: list[Flow]) -> tuple[list[Row], Galleries]:
    figures, galleries = list[Row](), Galleries()
    for stain in (ALL_STAINS, *sources.stains):
        own = Figures(site, stain, sources.study.is_synthetic)
        for flow in (flow for flow in patients if flow.stain == stain):
            add_flow_figure(own, flow)
        add_survival_figures(own, sources)
        add_prediction_figures(own, sources)
        if stain != ALL_STAINS:
            methods = [method for method in CLUSTERED if sources.clusters(stain, method)]
            galleries[stain] = {method: gallery(site, sources, stain, method) for method in methods}
            add_result_figures(own, sources)
            add_model_figures(own, sources, galleries[stain])
        figures += [row | {"name": name} for name, row in own.shown.items()]
    return figures, galleries
