"""Build results/report."""

import shutil
from pathlib import Path

from renal_assets.imaging.pictures import load_picture, save_picture, thumbnail
from renal_assets.report.biopsy_pages import write_biopsy_pages
from renal_assets.report.cohort_pages import Galleries, write_cohort_pages, write_manuscript_page
from renal_assets.report.drawing import Figures
from renal_assets.report.exports import export_tables
from renal_assets.report.flow import add_flow_figure, flows
from renal_assets.report.galleries import gallery
from renal_assets.report.methods_text import methods_paragraphs
from renal_assets.report.model_figures import add_model_figures
from renal_assets.report.prediction_figures import add_prediction_figures
from renal_assets.report.result_figures import add_result_figures
from renal_assets.report.site import PACKAGE, Site
from renal_assets.report.sources import (
    Published,
    Row,
    Sources,
    biopsy_label,
)
from renal_assets.report.survival_figures import add_survival_figures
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
    store = Store(study.root)
    site, shared = Site(store), {"study": study.root.name, "synthetic": study.is_synthetic}
    site.keep(
        "static",
        None,
        lambda path: shutil.copytree(PACKAGE / "static", path, copy_function=shutil.copyfile),
    )
    with connected(study.root) as connection:
        sources, figures = Sources(study, connection, published), list[Row]()
        galleries: Galleries = {}
        patients = flows(sources) if sources.rows("FROM clinical LIMIT 1") else []
        for stain in (ALL_STAINS, *sources.stains):
            own = Figures(site, stain, study.is_synthetic)
            for flow in (flow for flow in patients if flow.stain == stain):
                add_flow_figure(own, flow)
            add_survival_figures(own, sources)
            add_prediction_figures(own, sources)
            if stain != ALL_STAINS:
                methods = [method for method in CLUSTERED if sources.clusters(stain, method)]
                galleries[stain] = {m: gallery(site, sources, stain, m) for m in methods}
                add_result_figures(own, sources)
                add_model_figures(own, sources, galleries[stain])
            figures += [row | {"name": name} for name, row in own.shown.items()]
        for row in (row for row in figures if row["name"] in _KEY_FIGURES):
            picture = load_picture(site.root / f"{row['path']}.png")[..., :3]
            save_picture(previews / f"{row['stain']} {row['name']}.jpg", thumbnail(picture, 900))
        slides = write_biopsy_pages(site, sources, shared)
        listed = [
            {k: v for k, v in row.items() if k != "crops"} | {"label": biopsy_label(row)}
            for row in slides.values()
        ]
        site.page(
            "biopsies.html",
            "biopsies.html",
            title="Biopsies",
            slides=sorted(listed, key=lambda row: row["label"]),
            **shared,
        )
        tables = export_tables(site, sources)
        site.page(
            "figures.html",
            "figures.html",
            title="Figures and tables",
            figures=figures,
            tables=tables,
            **shared,
        )
        methods_text = methods_paragraphs(sources, patients)
        write_manuscript_page(site, sources, patients, figures, methods_text, shared)
        extra = {"figures": figures, "notices": notices[:20], "methods": methods_text}
        write_cohort_pages(site, sources, galleries, slides, shared, extra)
    site.finish()
    return sum(name.endswith(".html") for name in site.written)
