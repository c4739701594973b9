"""Glomeruli, as the report tells of them."""

import json
from collections.abc import Iterator

from renal_assets.report.descriptions import (
    NORMALIZERS,
    Description,
    Row,
    StainSummary,
    agreement,
    cited,
    damped,
    precision,
)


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


def _sentences(stain: StainSummary) -> Iterator[str]:
    own, model = stain.settings.glomeruli, stain.models["glomerulus_model"]
    layers = (
        f" and the last {own.trained_convolutions} convolutions" if own.trained_convolutions else ""
    )
    fitted = json.loads(model["settings"])
    yield (
        "After Sato et al. (2021), glomeruli were "
        f"{NORMALIZERS[own.normalizer]} and embedded by "
        f"{own.encoder or stain.settings.encoder.name}"
        f"{precision(stain.models['glomerulus_encoder'])}."
        f"{damped(fitted['damping'])} "
        f"{_glomerulus_clusters(model)}, leaving out crops that were {fitted['max_white']:.0%} "
        f"white or more. We trained a softmax layer{layers} on the clusters, and averaged its "
        f"probabilities over each biopsy's glomeruli ({cited(model)}{agreement(model)})."
    )


DESCRIPTION = Description(
    "Glomeruli",
    "A cluster is a recurring look of a whole glomerulus. Its score is the mean probability "
    "that a biopsy's glomeruli belong to it.",
    _sentences,
    cluster_title="Glomerulus cluster",
)
