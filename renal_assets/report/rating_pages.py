"""The blinded review: where a rater labels, and apart from that, what the raters found."""

from renal_assets.report.site import Site
from renal_assets.report.sources import Row, Sources, grouped
from renal_assets.results.layout import CLUSTERED


def write_rating_pages(site: Site, sources: Sources, shared: Row) -> None:
    makeup = grouped(sources.rows("FROM cluster_makeup"), "stain", "feature")
    agreement = grouped(sources.rows("FROM rater_agreement"), "model_id")
    reviews = [
        {"title": f"{sources.methods[method].title}, {stain}", "model_id": model["model_id"]}
        | {"agreement": agreement[model["model_id"]]}
        | {
            "clusters": [
                (own, makeup[stain, own.feature]) for own in sources.clusters(stain, method)
            ]
        }
        for stain in sources.stains
        for method in ("words", "glomeruli")
        if (model := sources.models.get((stain, CLUSTERED[method][0])))
        and sources.clusters(stain, method)
    ]
    site.page("ratings.html", "ratings.html", title="Blinded review", reviews=reviews, **shared)
    site.page("rate.html", "rate.html", title="Label these images", **shared)
