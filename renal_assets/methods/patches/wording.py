"""Patches, as the report tells of them."""

import json
from collections.abc import Iterator

from renal_assets.report.descriptions import (
    Description,
    Row,
    StainSummary,
    agreement,
    cited,
    damped,
)


def _patch_clusters(model: Row) -> str:
    own = json.loads(model["settings"])
    if own.get("network") == "pretrained":
        return (
            f"which were embedded by {own['encoder']['name']}.{damped(own['damping'])} K-means "
            f"grouped them into {model['k']} clusters. A softmax layer's"
        )
    return (
        f"whose autoencoder codes a Gaussian mixture grouped into {model['k']} clusters. The "
        "retrained encoder's"
    )


def _sentences(stain: StainSummary) -> Iterator[str]:
    model = stain.models["patch_model"]
    yield (
        f"Each glomerulus was cut into 16 patches, {_patch_clusters(model)} probabilities were "
        f"summed per glomerulus and averaged per biopsy ({cited(model)}{agreement(model)})."
    )


DESCRIPTION = Description(
    "Patches",
    "Each glomerulus is cut into 16 patches. A cluster's score is how many of the 16 belong "
    "to it, on average.",
    _sentences,
    cluster_title="Patch cluster",
)
