"""The tables of scores, slides and models."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from renal_assets.results.tables import Column, Table

if TYPE_CHECKING:
    from renal_assets.results.snapshot import Snapshot

BIOPSY: dict[str, Column] = {
    "patient_id": ("VARCHAR", "The patient; NULL for a slide that slides.csv gives to none."),
    "biopsy_id": ("VARCHAR", "The biopsy. Join on patient_id and biopsy_id together."),
}
FEATURE: dict[str, Column] = {
    "stain": ("VARCHAR", "The stain. Each has its own models, so scores compare only within one."),
    "method": ("VARCHAR", "The method that gave the score."),
    "feature": (
        "VARCHAR",
        "word_NN: a word's share of tiles. poly_xN: a coefficient through those. "
        "cluster_NN: the mean probability of a glomerulus cluster. "
        "patch_NN: the mean number, of a glomerulus's 16 patches, in a patch cluster. "
        "clumping, clumping_NN, border_NN_MM, same_word_patch_um: how words are arranged. "
        "sclerosed_share: of all glomeruli. scarred_share: of the cortex. cortex_area: in mm². "
        "glomerulus_density: per mm². glomerulus_area: in µm².",
    ),
}
SCORES = Table(
    "scores",
    "A row per biopsy, stain, method and feature. A biopsy with nothing to score has no rows.",
    {
        **BIOPSY,
        **FEATURE,
        "score": ("DOUBLE", "The feature's value, over all of the biopsy's slides of this stain."),
        "ci_low": ("DOUBLE", "Lower 95% limit, for what another section might have shown."),
        "ci_high": ("DOUBLE", "Upper 95% limit."),
        "n": ("INTEGER", "How many tiles or glomeruli the score rests on."),
        "source": (
            "VARCHAR",
            "Of its glomeruli: annotation, crop, detector (unreviewed) or mixed.",
        ),
        "model_id": ("VARCHAR", "The model version. Scores compare only within one."),
    },
)
FEATURES = Table(
    "features",
    "A row per stain and feature. Its CSV, with names filled in, can be saved as names.csv.",
    {
        "model_id": SCORES.columns["model_id"],
        **FEATURE,
        "name": ("VARCHAR", "What names.csv calls the feature."),
        "artefact": ("BOOLEAN", "Whether names.csv leaves this word out of the histograms."),
    },
)
QUANTILES = Table(
    "reference_quantiles",
    "The scores of the cohort that an imported model came from: a row per feature and percentile.",
    {
        **FEATURE,
        "percentile": ("DOUBLE", "2.5 to 97.5, in steps of 5."),
        "value": ("DOUBLE", "The score there."),
        "n": ("INTEGER", "That cohort's biopsies with this score."),
    },
)
SLIDES = Table(
    "slides",
    "A row per slide in the study's folder.",
    {
        "slide_id": ("VARCHAR", "The file's name without its extension."),
        **BIOPSY,
        "biopsy_date": ("DATE", "From slides.csv."),
        "stain": FEATURE["stain"],
        "site": ("VARCHAR", "The lab or centre, from slides.csv."),
        "scanner": ("VARCHAR", "From slides.csv, or else as the file states it."),
        "mpp": ("DOUBLE", "Microns per level-0 pixel, in x."),
        "status": ("VARCHAR", "ok, failed, excluded or pending."),
        "error": ("VARCHAR", "Why the slide failed, and what to do."),
        "flags": ("VARCHAR", "Doubts, separated by commas; NULL if none. Flagged slides count."),
        "region": (
            "VARCHAR",
            "Where tiles count: cortex (as outlined), detected cortex or tissue. With a format-1 "
            "detector, estimated cortex.",
        ),
        "n_tiles": ("INTEGER", "How many tiles count."),
        "n_damaged_tiles": (
            "INTEGER",
            "How many were left out, since their image data is corrupt.",
        ),
        "bytes_per_tile": ("INTEGER", "What a stored tile takes on the disk."),
        "n_glomeruli": ("INTEGER", "How many glomeruli there are, in all sections."),
        "tissue_mm2": ("DOUBLE", "The area of all tissue, in square millimetres."),
        "blurred_share": ("DOUBLE", "The share of sampled tissue that is out of focus."),
        "drift": ("DOUBLE", "How unlike its models' slides it is. Over 1 is flagged unlike_model."),
        "exclusion": ("VARCHAR", "Why it was excluded, if that was done in the report."),
        "reviewed_by": ("VARCHAR", "Who marked it as reviewed in the report."),
        "review_version": ("VARCHAR", "A digest of its edits in the report, if it has any."),
        "computed_on": ("VARCHAR", "The devices and precisions that its networks ran on."),
        "path": ("VARCHAR", "The slide's file, from the study's folder."),
        "tile_store": ("VARCHAR", "The Zarr array of normalized tiles, from the study's folder."),
        "crop_store": ("VARCHAR", "The Zarr array of normalized glomeruli, likewise."),
        "embedding_store": ("VARCHAR", "The Zarr array of embeddings, from the study's folder."),
        "glomerulus_embedding_store": ("VARCHAR", "That of the glomeruli, by view, likewise."),
    },
)
MODELS = Table(
    "models",
    "A row per model version and stain. Old versions stay.",
    {
        "model_id": ("VARCHAR", "The hash of the model's file."),
        "kind": ("VARCHAR", "The asset that fitted it, which is its folder under models/."),
        "stain": FEATURE["stain"],
        "active": ("BOOLEAN", "Whether these tables were made with it."),
        "provisional": ("BOOLEAN", "Fitted on under 20 slides, so refitted as the study grows."),
        "n_slides": ("INTEGER", "How many slides it was fitted on."),
        "k": ("INTEGER", "The number of clusters, if it has any."),
        "imported": ("BOOLEAN", "Whether it came from another study's file."),
        "seed_ari": ("DOUBLE", "Adjusted Rand index between fits with other seeds; 1 is the same."),
        "resample_ari": ("DOUBLE", "The same between fits that each lack a fifth of the patients."),
        "slide_ami": ("DOUBLE", "Adjusted mutual information of cluster and slide; 0 is none."),
        "metrics": ("VARCHAR", "What the fit measured, such as its held-out AUROC, as JSON."),
        "settings": ("VARCHAR", "The settings that it depends on, as JSON."),
        "fitted_at": ("TIMESTAMP", "When it was fitted, in UTC."),
        "software": ("VARCHAR", "The versions that fitted it."),
    },
)
CLUSTER_MATCHES = Table(
    "cluster_matches",
    "After a refit: a row per old and new cluster that share a twentieth of either's images.",
    {
        "model_id": MODELS.columns["model_id"],
        "stain": FEATURE["stain"],
        "feature": ("VARCHAR", "The new word or cluster."),
        "previous_model_id": ("VARCHAR", "The model that it replaced."),
        "previous_feature": ("VARCHAR", "The old word or cluster."),
        "share_of_previous": ("DOUBLE", "The share of the old one's images that the new one has."),
        "share_of_new": ("DOUBLE", "The share of the new one's images that the old one has."),
        "matched": ("BOOLEAN", "Both hold 60% of what either holds, so the name carries over."),
    },
)
SEGMENTER_METRICS = Table(
    "segmenter_metrics",
    "A row per taught segmenter and structure, on the patients left out of its training.",
    {
        "model_id": MODELS.columns["model_id"],
        "stain": FEATURE["stain"],
        "structure": ("VARCHAR", "By area; or detection: whole glomeruli, matched at IoU 0.5."),
        "accuracy": ("DOUBLE", "The share of what was drawn that was found."),
        "iou": ("DOUBLE", "Intersection over union."),
        "dice": ("DOUBLE", "Dice's coefficient; for detection, F1."),
    },
)


def naming(table: str) -> Callable[["Snapshot"], None]:
    """Adds the features' names to a table last of all, so that a new name reruns nothing."""

    def add_names(snapshot: "Snapshot") -> None:
        snapshot.add_column(table, "name", FEATURES.columns["name"])
        same = " AND ".join(f"{table}.{key} = features.{key}" for key in FEATURE)
        snapshot.connection.execute(
            f"UPDATE {table} SET name = features.name FROM features WHERE {same}"
        )

    return add_names
