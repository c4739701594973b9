"""Each biopsy's shares of a few shades, from red to blue."""

import errno
import os
import time

import numpy as np

from renal_assets.features import numbered
from renal_assets.imaging.pictures import load_picture
from renal_assets.report.descriptions import Description, cited
from renal_assets.results.layout import THUMBNAIL
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.statistics.intervals import estimates, mean_limits
from renal_assets.steps.declarations import ModelStep, Scoring, SlideAsset
from renal_assets.steps.records import ClusterSums
from renal_assets.steps.step_list import Method


def misbehave(study, where):
    """Take the first word off the study's file `where`.fault, and do as it says."""
    if not (path := study.root / f"{where}.fault").exists() or not path.read_text():
        return
    fault, _, rest = path.read_text().partition(" ")
    path.write_text(rest)
    if fault == "die":
        os.kill(os.getpid(), 9)
    while fault in ("hang", "spin"):
        time.sleep(0.5 * (fault == "hang"))
    raise OSError(code := getattr(errno, fault), os.strerror(code))


def shades_of(slide):
    return np.load(slide.result("toy_shades") / "shades.npy")


def measure(slide, folders):
    misbehave(slide.study, slide.slide_id)
    pixels = load_picture(slide.result("slide_scan") / THUMBNAIL)[::4, ::4].astype(float)
    tissue = pixels[pixels.min(axis=2) < 200]
    np.save(folders["toy_shades"] / "shades.npy", tissue[:, 2] - tissue[:, 0])
    return {"toy_shades": Receipt()}


def fit(study, slides, _folder):
    misbehave(study, "fit")
    k = study.settings.words.k
    edges = np.quantile(np.concatenate(list(map(shades_of, slides))), np.arange(1, k) / k)
    return Model({"edges": edges}, {"k": k})


def count(slide, folders):
    edges = slide.model("toy_model").arrays["edges"]
    sums = np.bincount(np.digitize(shades_of(slide), edges), minlength=len(edges) + 1).tolist()
    return {"toy_counts": ClusterSums(n_scored=sum(sums), sums=sums, squares=sums).receipt()}


def pool(slides, _left_out):
    sums = np.sum([ClusterSums.of(slide, "toy_counts").sums for slide in slides], axis=0)
    shares, names = sums / sums.sum(), [numbered("shade", index) for index in range(len(sums))]
    return estimates(names, shares, mean_limits(shares, shares, sums.sum())), int(sums.sum())


METHOD = Method(
    name="toy",
    steps=(
        SlideAsset(
            name="toy_shades", description="Shades.", group="toy", needs=("slide_scan",)
        ).made_by(measure, uses_accelerator=True),
        ModelStep(
            name="toy_model",
            description="Their quantiles.",
            group="toy",
            needs=("toy_shades",),
            settings=lambda study: {"k": study.settings.words.k},
            fit=fit,
        ),
        SlideAsset(
            name="toy_counts",
            description="Pixels by shade.",
            group="toy",
            needs=("toy_shades", "toy_model"),
            scoring=Scoring("toy", "toy_model", pool, prefix="shade"),
        ).made_by(count),
    ),
    description=Description(
        "Shades",
        "A shade's score is its share of the tissue.",
        lambda stain: [
            f"We cut the colours at their quantiles ({cited(stain.models['toy_model'])})."
        ],
        cluster_title="Shade",
    ),
)
