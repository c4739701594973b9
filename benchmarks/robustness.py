"""Do the clusters survive another seed, other patients, another stain strength and another lab?

    python benchmarks/robustness.py words|glomeruli|patches|autoencoder DATA WORK

DATA holds the hubmap, aidpath and formats folders. Every fit goes through the pipeline.
"""

import argparse
import functools
import itertools
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import shapely
from driving import configure, hold_models, materialize, upstream_of, writable_copy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from renal_assets.demo.biopsy import write_slide
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.readers import open_slide, read_picture
from renal_assets.methods.slides.outputs import Colours
from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.methods.words.outputs import TILES, WordCounts
from renal_assets.pipeline.run_model import request_refit
from renal_assets.results.layout import LOG_PROBABILITIES
from renal_assets.steps.inventory import take_inventory
from renal_assets.steps.records import drift_of
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.study.folder import Study

METHODS = {
    "words": ("tile_words", "visual_dictionary", TILES, "word"),
    "glomeruli": ("glomerulus_scores", "glomerulus_model", GLOMERULI, "cluster"),
    "patches": ("patch_scores", "patch_model", None, None),
}
MIXES, SQUARE = np.arange(1, 8) / 10, 512


def fit(work: Path, method: str, *settings: str, unseen: set[str] | None = None) -> StudyState:
    """Every slide, scored by a model that was fitted without the patients `unseen`."""
    asset, kind, *_ = METHODS[method]
    configure(work, f'methods = ["{method}"]', "tiles.mpp = 2.0", *settings)
    slides = pd.read_csv(work / "slides.csv", dtype=str)
    slides.assign(exclude=slides.patient_id.isin(unseen or ())).to_csv(
        work / "slides.csv", index=False
    )
    request_refit(Study.open(work), take_inventory(Study.open(work)), [kind])
    hold_models(materialize(work, upstream_of(asset)))
    slides.to_csv(work / "slides.csv", index=False)
    return materialize(work, upstream_of(asset))


def labelled_patches(slide: SlideState) -> pd.DataFrame:
    labels = np.load(slide.result("patch_scores") / LOG_PROBABILITIES).argmax(axis=2)
    ids = GLOMERULI.read(slide.result("structures"))["glomerulus_id"].to_pylist()
    return pd.DataFrame({"glomerulus_id": np.repeat(ids, labels.shape[1]), "label": labels.ravel()})


def labelled(state: StudyState, method: str) -> pd.DataFrame:
    asset, _, table, column = METHODS[method]
    parts = {
        name: table.read(slide.result(asset)).to_pandas() if table else labelled_patches(slide)
        for name, slide in state.slides.items()
    }
    return pd.concat(parts, names=["slide_id"]).reset_index().rename(columns={column: "label"})


def agreement(name: str, fits: list[pd.DataFrame]) -> None:
    pairs = [adjusted_rand_score(a.label, b.label) for a, b in itertools.combinations(fits, 2)]
    sizes = [one.label.nunique() for one in fits]
    print(f"{name}: ARI {np.mean(pairs):.3f}, lowest {min(pairs):.3f}, K {sizes}", flush=True)


def seeds(work: Path, method: str, *settings: str) -> list[pd.DataFrame]:
    fits = [labelled(fit(work, method, f"seed = {s}", *settings), method) for s in range(5)]
    agreement(f"Five seeds {settings}", fits)
    return fits


def resampled(work: Path, method: str, *settings: str) -> None:
    patients = np.unique(pd.read_csv(work / "slides.csv", dtype=str).patient_id)
    fits, drifts = [], []
    for fold in np.array_split(np.random.default_rng(0).permutation(patients), 5):
        state = fit(work, method, *settings, unseen=set(fold))
        fits.append(labelled(state, method))
        left_out = [s for s in state.slides.values() if s.entry.details.patient_id in fold]
        drifts += [drift for drift in map(drift_of, left_out) if drift is not None]
    agreement(f"A fifth of the patients left out {settings}", fits)
    if drifts:
        flagged = sum(drift > 1 for drift in drifts)
        print(f"Slides left out: {flagged} of {len(drifts)} flagged, drift up to {max(drifts):.2f}")


def glomeruli(data: Path, work: Path) -> None:
    writable_copy(data / "aidpath", work)
    known = pd.read_csv(data / "aidpath-labels.csv").merge(pd.read_csv(work / "slides.csv"))
    found = [one.merge(known).query("sclerosed == 0") for one in seeds(work, "glomeruli")]
    values = [adjusted_mutual_info_score(one.site, one.label) for one in found]
    print(f"AMI with centre, among the open glomeruli: {np.mean(values):.3f}")
    resampled(work, "glomeruli")
    resampled(work, "glomeruli", "glomeruli.k = 4")


def patches(data: Path, work: Path, network: str = "pretrained") -> None:
    writable_copy(data / "aidpath", work)
    known = pd.read_csv(data / "aidpath-labels.csv").merge(pd.read_csv(work / "slides.csv"))
    found = [one.merge(known) for one in seeds(work, "patches", f"patches.network = '{network}'")]
    open_ones = [one.query("sclerosed == 0") for one in found]
    values = [adjusted_mutual_info_score(one.site, one.label) for one in open_ones]
    print(f"AMI with centre, among the open glomeruli: {np.mean(values):.3f}")
    print(f"Sclerosis from the counts: AUC {np.mean([*map(sclerosis_auc, found)]):.3f}")
    if network == "pretrained":
        resampled(work, "patches")


def sclerosis_auc(found: pd.DataFrame) -> float:
    """Of a logistic regression on each glomerulus's counts of clusters, in patients held out."""
    keys = ["patient_id", "slide_id", "glomerulus_id", "sclerosed"]
    counts = pd.crosstab([found[key] for key in keys], found.label)
    known = counts.index.to_frame()
    options = {"groups": known.patient_id, "cv": GroupKFold(5), "method": "decision_function"}
    called = cross_val_predict(LogisticRegression(), counts.to_numpy(), known.sclerosed, **options)
    return roc_auc_score(known.sclerosed, called)


def whole(path: Path) -> np.ndarray:
    with open_slide(path) as slide:
        width, height = slide.bounds[2:]
        bands = [(top, min(1024, height - top)) for top in range(0, height, 1024)]
        return np.vstack([slide.read_box((0, top, width, n), (width, n)) for top, n in bands])


def textures(state: StudyState, name: str, pixels: np.ndarray) -> list[list[np.ndarray]]:
    """Squares of a slide's cortex, and of the tissue furthest from its glomeruli."""
    slide = state.slides[name]
    corners = (
        SlideMask.load(slide.result("slide_scan") / "mask.npz").grid(SQUARE, SQUARE, 0.95).corners
    )
    found = GLOMERULI.read(slide.result("structures")).to_pandas()
    distances = shapely.distance(
        shapely.points(corners + SQUARE / 2), shapely.multipoints(found[["x", "y"]].to_numpy())
    )
    ranked = [pixels[y : y + SQUARE, x : x + SQUARE] for x, y in corners[np.argsort(distances)]]
    return [ranked[:20], ranked[-20:]]


def mixed(
    cortex: list[np.ndarray], medulla: list[np.ndarray], share: float, glass: np.ndarray
) -> np.ndarray:
    random = np.random.default_rng(round(100 * share))
    kinds = random.permutation(np.arange(40) < 40 * share)
    squares = [(medulla if kind else cortex)[random.integers(20)] for kind in kinds]
    tissue = np.vstack([np.hstack(squares[row : row + 8]) for row in range(0, 40, 8)])
    slide = np.full((7 * SQUARE, 10 * SQUARE, 3), glass, np.uint8)
    slide[SQUARE:-SQUARE, SQUARE:-SQUARE] = tissue
    return slide


def histogram(state: StudyState, name: str) -> np.ndarray:
    counts = np.array(WordCounts.of(state.slides[name]).sums)
    return counts / counts.sum()


def altered(data: Path, work: Path) -> None:
    state, added = fit(work, "words"), {}
    names = list(state.slides)
    for name in names:
        pixels = whole(state.slides[name].file.path)
        glass = np.array(Colours.of(state.slides[name]).glass)
        for strength in (0.8, 1.2):
            levels = glass * (np.arange(256)[:, None, None] / glass) ** strength
            added[f"{name} {strength}"] = name
            stained = cv2.LUT(pixels, levels.round().clip(0, 255).astype(np.uint8))
            write_slide(work / "slides" / f"{name} {strength}.tif", stained, 2.0)
        if name == names[1]:
            for share in (0, *MIXES, 1):
                added[f"mix {share:.1f}"] = None
                mix = mixed(*textures(state, name, pixels), share, glass)
                write_slide(work / "slides" / f"mix {share:.1f}.tif", mix, 2.0)
        if name == names[4]:
            added["blurred"] = name
            write_slide(work / "slides" / "blurred.tif", cv2.GaussianBlur(pixels, (0, 0), 2), 2.0)
    (work / "slides" / "skin.svs").symlink_to(
        data.resolve() / "formats/slides/CMU-1-Small-Region.svs"
    )
    for row in pd.read_csv(data / "he-regions/slides.csv").query("mpp < 2.2").itertuples():
        added[row.slide_id] = None
        other = read_picture(data / f"he-regions/slides/{row.slide_id}.jpg")
        write_slide(work / "slides" / f"{row.slide_id}.tif", other, row.mpp)
    for name, source in added.items():
        if source:
            (work / "annotations" / f"{name}.geojson").symlink_to(f"{source}.geojson")
    with (work / "slides.csv").open("a") as rows:
        rows.writelines(f"{name},{name},PAS\n" for name in (*added, "skin"))
    state = materialize(work, upstream_of("tile_words") | {"slide_quality"})
    for strength in (0.8, 1.2):
        moves = [
            abs(histogram(state, n) - histogram(state, f"{n} {strength}")).sum() / 2 for n in names
        ]
        print(f"Stain times {strength}: total variation {np.round(moves, 3)}")
    medullary = histogram(state, "mix 1.0") > histogram(state, "mix 0.0")
    shares = [histogram(state, f"mix {share:.1f}")[medullary].sum() for share in MIXES]
    slope = np.polyfit(MIXES, shares, 1)[0]
    print(f"Mixes: r {np.corrcoef(MIXES, shares)[0, 1]:.3f}, slope {slope:.2f}")
    others = [drift_of(s) for name, s in state.slides.items() if name.startswith("HE_")]
    print(f"H&E kidney: {sum(d > 1 for d in others if d)} of {sum(map(bool, others))} flagged")
    for name in ("skin", "blurred"):
        print(f"{name}: drift {drift_of(state.slides[name])}, {state.slides[name].flags}")


def words(data: Path, work: Path) -> None:
    writable_copy(data / "hubmap", work)
    seeds(work, "words")
    fits = seeds(work, "words", "words.k = 9")
    values = [adjusted_mutual_info_score(one.slide_id, one.label) for one in fits]
    print(f"AMI with slide at K = 9: {np.mean(values):.3f}")
    resampled(work, "words")
    altered(data, work)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (words, glomeruli, patches)}
    parts["autoencoder"] = functools.partial(patches, network="autoencoder")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    given = parser.parse_args()
    parts[given.part](given.data, given.work)
