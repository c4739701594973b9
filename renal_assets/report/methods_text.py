"""A methods paragraph, from the models and settings that made the tables."""

import json
from collections.abc import Iterator

from renal_assets.report.sources import Row, Sources, grouped
from renal_assets.results.models import ModelShelf
from renal_assets.results.software import software

_NORMALIZERS = {
    "levelled": "levelled in optical density, colour-normalized by Reinhard's method",
    "reinhard": "colour-normalized by Reinhard's method",
    "macenko": "colour-normalized by Macenko's method",
    "none": "white-balanced",
}
_TISSUE_MODEL = "the tissue model of renal-assets, a fine-tuned DINOv2 network"


def methods_paragraphs(sources: Sources) -> list[str]:
    """One for each stain, one for the statistics, and one for the software."""
    paragraphs = [" ".join(_stain(sources, stain)) for stain in sources.stains]
    fitted_with = {row["software"] for row in sources.models.values()} - {software()}
    versions = f"Analyses used {software()}."
    versions += "".join(f" Some models were fitted with {other}." for other in sorted(fitted_with))
    return list(filter(None, [*paragraphs, " ".join(_statistics(sources)), versions]))


def _cited(model: Row) -> str:
    parts = [f"model {model['model_id']}"]
    if model["n_slides"]:
        parts.append(
            f"fitted on {model['n_slides']} slides" + " of another cohort" * model["imported"]
        )
    if model["seed_ari"] is not None:
        parts.append(f"adjusted Rand index {model['seed_ari']:.2f} across seeds")
    if model["resample_ari"] is not None:
        parts[-1] += f" and {model['resample_ari']:.2f} across resampled patients"
    return ", ".join(parts)


def _damped(damping: float) -> str:
    return (
        " We damped the directions in which simulated differences of stain, focus, shrinkage and "
        f"compression moved the embeddings (weight {damping:g})."
    ) * bool(damping)


def _glomerulus_clusters(model: Row) -> str:
    """From the model's own settings, which an imported one does not share with the study."""
    own = json.loads(model["settings"])
    if own["clustering"] == "kmeans":
        return f"K-means grouped them into {model['k']} clusters"
    consensus = f", taking the consensus of {own['restarts']} restarts" * (own["restarts"] > 1)
    return (
        f"UMAP reduced them to {own['dimensions']} dimensions, and the Gaussian mixture with the "
        f"best BIC (family {json.loads(model['metrics'])['family']}) grouped them into "
        f"{model['k']} clusters{' (set beforehand)' if own['k'] else ''}{consensus}"
    )


def _patch_clusters(model: Row) -> str:
    own = json.loads(model["settings"])
    if own.get("network") == "pretrained":
        return (
            f"which were embedded by {own['encoder']['name']}.{_damped(own['damping'])} K-means "
            f"grouped them into {model['k']} clusters. A softmax layer's"
        )
    return (
        f"whose autoencoder codes a Gaussian mixture grouped into {model['k']} clusters. The "
        "retrained encoder's"
    )


def _agreement(model: Row) -> str:
    metrics = json.loads(model["metrics"])
    if "auroc_ovr" not in metrics:
        return ""
    return (
        f"; weighted one-vs-rest AUROC against the clusters {metrics['auroc_ovr']:.2f}, "
        f"split by {metrics['split']}"
    )


def _stain(sources: Sources, stain: str) -> Iterator[str]:
    models = {kind: row for (own, kind), row in sources.models.items() if own == stain}
    settings, scored = (
        sources.study.settings,
        {f.method for f in sources.features.values() if f.stain == stain},
    )
    slides = [
        row for row in sources.slides.values() if (row["stain"], row["status"]) == (stain, "ok")
    ]
    yield f"We analysed {len(slides)} slides" + (
        f" stained with {stain}." if stain != "unspecified" else "."
    )
    counts = sources.rows(
        "SELECT source, count(*) n FROM glomeruli JOIN slides USING (slide_id) WHERE "
        "stain = ? GROUP BY 1 ORDER BY 1",
        stain,
    )
    segmenter = models["segmenter"]
    trained = json.loads(segmenter["settings"]).get("classes", ())
    is_format_1 = ModelShelf(sources.study.root).sets().of(stain).segmenter_format() == 1
    finder = "a DeepLabV3+ network" if is_format_1 or "glomerulus" in trained else _TISSUE_MODEL
    origins = {
        "annotation": "were taken from annotations",
        "crop": "were supplied as crops",
        "detector": f"were found by {finder} ({_cited(segmenter)}) and not reviewed",
    }
    for row in counts:
        yield f"{row['n']} glomeruli {origins[row['source']]}."
    if "words" in scored:
        tiles, model = settings.tiles, models["visual_dictionary"]
        regions = {
            "cortex": "the outlined cortex",
            "detected cortex": "the cortex that the tissue model found",
            "estimated cortex": (
                "cortex estimated as the tissue within about "
                f"{settings.cortex.reach_um:g} µm of glomeruli"
            ),
            "tissue": "all tissue",
        }
        used = [
            f"{regions[name]} ({len(own)} slides)"
            for name, own in grouped(slides, "region").items()
            if name
        ]
        fitted = json.loads(model["settings"])["words"]
        taught = settings.encoder.from_segmenter and trained
        yield (
            f"Tiles of {tiles.size} px at {tiles.mpp:g} µm/px were cut from {' or '.join(used)}, "
            f"{_NORMALIZERS[tiles.normalizer]}, and embedded by "
            f"{'the backbone of the trained segmenter' if taught else settings.encoder.name}."
            f"{_damped(fitted['damping'])} Following Lee et al. (2022), k-means grouped them into "
            f"{model['k']} visual words, "
            f"a number {'set beforehand' if fitted['k'] else 'chosen by silhouette'} "
            f"({_cited(model)}). A biopsy's scores were its shares of the words and a quartic's "
            "coefficients through them."
        )
        if artefacts := [str(f.number) for f in sources.clusters(stain, "words") if f.artefact]:
            yield f"Words marked as artefacts ({', '.join(artefacts)}) were left out of the shares."
    if "spatial" in scored:
        yield (
            "From the edges that tiles shared we scored the mean run of one word, each word's "
            "clumping (Cohen's kappa between neighbours), and the enrichment of the commonest "
            "borders."
        )
    if "glomeruli" in scored:
        own, model = settings.glomeruli, models["glomerulus_model"]
        layers = (
            f" and the last {own.trained_convolutions} convolutions"
            if own.trained_convolutions
            else ""
        )
        fitted = json.loads(model["settings"])
        yield (
            "After Sato et al. (2021), glomeruli were "
            f"{_NORMALIZERS[own.normalizer]} and embedded by "
            f"{own.encoder or settings.encoder.name}.{_damped(fitted['damping'])} "
            f"{_glomerulus_clusters(model)}, leaving out crops that were {fitted['max_white']:.0%} "
            f"white or more. We trained a softmax layer{layers} on the clusters, and averaged its "
            f"probabilities over each biopsy's glomeruli ({_cited(model)}{_agreement(model)})."
        )
    if "patches" in scored:
        model = models["patch_model"]
        yield (
            f"Each glomerulus was cut into 16 patches, {_patch_clusters(model)} probabilities were "
            f"summed per glomerulus and averaged per biopsy ({_cited(model)}{_agreement(model)})."
        )
    if "morphometry" in scored:
        yield "Glomeruli were counted and measured on one serial section of each core."
    if (stain, "scarred_share") in sources.features:
        yield (
            "The scarred share was the area of cortex with atrophic or lost tubules over that of "
            f"all cortex, as classed by {_TISSUE_MODEL} wherever no outline said otherwise."
        )


def _statistics(sources: Sources) -> Iterator[str]:
    settings = sources.study.settings
    tests = grouped(
        sources.rows(
            "SELECT DISTINCT test, covariates FROM associations WHERE p >= 0 ORDER BY ALL"
        ),
        "test",
    )
    if not tests:
        return
    yield f"Each patient was counted once, by their {settings.clinical.index_biopsy} biopsy."
    for row in sources.rows("FROM variables WHERE variable = 'egfr' AND source LIKE 'CKD-EPI%'"):
        yield f"eGFR was computed by {row['source']}."
    names = {
        "linear": "linear regression",
        "anova": "analysis of variance",
        "dunnett": "Dunnett's contrasts",
        "cox": "Cox regression with Efron's ties",
    }
    adjusted = {
        name
        for rows in tests.values()
        for row in rows
        for name in (row["covariates"] or "").split(", ")
    } - {""}
    yield (
        "Scores were tested against clinical variables by "
        f"{', '.join(n for t, n in names.items() if t in tests)}"
        + (f", adjusting where it applied for {', '.join(sorted(adjusted))}" if adjusted else "")
        + ", in the patients with complete values. Two-sided P values were corrected by "
        "Bonferroni's method over each method's scores, and by that of Benjamini and Hochberg "
        "over all tests"
        + (", and for the primary tests by Holm's." if settings.statistics.primary else ".")
    )
    if sources.rows("FROM prediction_metrics WHERE auc >= 0 LIMIT 1"):
        yield (
            "Random forests were assessed by stratified cross-validation in up to 10 folds of "
            f"patients (repeats: {settings.prediction.repeats}), with imputation and feature "
            "selection inside the folds, and DeLong's intervals for the area under the ROC curve."
        )
    if sources.rows("FROM prediction_metrics WHERE auc >= 0 AND validation = 'external' LIMIT 1"):
        yield (
            "Forests fitted in another cohort were validated here unchanged, at their own "
            "threshold."
        )
    if sources.rows("FROM associations WHERE n_unflagged >= 0 LIMIT 1"):
        yield (
            "Tests were repeated without the slides that were blurred, were unlike their model's, "
            "or held an unlike piece of kidney."
        )
