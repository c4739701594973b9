"""How a method tells the report what it is."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from renal_assets.study.settings import Settings

Row = dict[str, Any]
NORMALIZERS = {
    "density": "white-balanced, levelled in optical density",
    "levelled": "levelled in optical density, colour-normalized by Reinhard's method",
    "reinhard": "colour-normalized by Reinhard's method",
    "macenko": "colour-normalized by Macenko's method",
    "none": "white-balanced",
}
TISSUE_MODEL = "the tissue model of renal-assets, a fine-tuned DINOv2 network"


@dataclass(frozen=True)
class StainSummary:
    """What went into one stain's scores.

    Attributes:
        models: By kind, rows of the table models.
        slides: Rows of the table slides, for those that were scored.
        features: Each, and whether it is marked as an artefact.
        query: Gives the rows of any SQL, with its parameters.
    """

    name: str
    settings: Settings
    models: dict[str, Row]
    slides: list[Row]
    features: dict[str, bool]
    is_format_1: bool
    query: Callable[..., list[Row]]


def plain_title(feature: str) -> str:
    return feature.replace("_", " ").capitalize()


@dataclass(frozen=True)
class Description:
    """A method, for the reader of the report.

    Attributes:
        meaning: Of its scores. With none, it has no scores, and its sentences always stand.
        sentences: For the methods paragraph.
        cluster_title: What one of its numbered words or clusters is called.
        feature_title: What any other feature is called.
    """

    title: str
    meaning: str
    sentences: Callable[[StainSummary], Iterable[str]]
    cluster_title: str | None = None
    feature_title: Callable[[str], str] = plain_title


def cited(model: Row) -> str:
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


def damped(damping: float) -> str:
    return (
        " We damped the directions in which simulated differences of stain, focus, shrinkage and "
        f"compression moved the embeddings (weight {damping:g})."
    ) * bool(damping)


def agreement(model: Row) -> str:
    metrics = json.loads(model["metrics"])
    if "auroc_ovr" not in metrics:
        return ""
    return (
        f"; weighted one-vs-rest AUROC against the clusters {metrics['auroc_ovr']:.2f}, "
        f"split by {metrics['split']}"
    )


def precision(encoder: Row) -> str:
    return ", quantized to 8-bit integers" * ("bits" in json.loads(encoder["metrics"]))
