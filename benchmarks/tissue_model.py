"""The tissue model against labels that it was not trained on.

    python -m benchmarks.tissue_model DATA MEASURE... [--weights FILE] [--patients ID...]

DATA holds the public sets, as training/README.md describes. For `compartments`, give weights that
were trained without the patients named.
"""

import argparse
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from PIL import Image
from scipy.stats import spearmanr

from renal_assets.imaging import classes, tissue_map
from renal_assets.imaging.blocks import Blocks
from renal_assets.imaging.compartments import Compartments
from renal_assets.imaging.glomeruli import screen
from renal_assets.imaging.overview import SlideMask, read_overview
from renal_assets.imaging.polygons import traced
from renal_assets.imaging.readers import open_slide
from renal_assets.imaging.segmentation import matches
from renal_assets.imaging.tissue import find_tissue
from renal_assets.methods.structures.segmenter import TISSUE_PREFIX, TISSUE_SIZES
from renal_assets.networks.devices import choose_device
from renal_assets.networks.tissue_network import TissueNetwork
from renal_assets.results.models import read_model
from renal_assets.study.annotations.outlines import read_outlines
from training.labelled_slides import labelled_slides
from training.retrain import SHIPPED

GRADES = {"none": 0, "minimal": 1, "mild": 2, "moderate": 3, "severe": 4}
PATCH_MPP, TRICHROME_MPPS = 2.0, (2.0, 4.0)  # neither set states its scale


@dataclass(frozen=True)
class Seen:
    """What the pipeline makes of a slide that has no annotations."""

    mask: SlideMask
    finds: list[tissue_map.Find]
    compartments: Compartments

    @property
    def outlines(self) -> list[shapely.Polygon]:
        return [find.outline for find in self.finds]

    def pixels(self, area: shapely.Geometry) -> int:
        return int(self.mask.tissue_in(area).sum())


@dataclass(frozen=True)
class Bench:
    data: Path
    weights: Path
    patients: list[str]

    @functools.cached_property
    def network(self) -> TissueNetwork:
        arrays = read_model(self.weights).arrays
        return (
            TissueNetwork(TISSUE_SIZES)
            .with_weights(arrays, TISSUE_PREFIX)
            .frozen_on(choose_device())
        )

    def maps(self, path: Path, mpp: float | None) -> tuple[SlideMask, tissue_map.TissueMap]:
        at = read_model(self.weights).facts["tissue_mpp"]
        with open_slide(path, mpp) as slide:
            found = find_tissue(*read_overview(slide))
            mask, origin = SlideMask(found.labels, slide.bounds), np.array(slide.bounds[:2], float)
            blocks = Blocks(tissue_map.LAYOUT, at, origin, at / np.array(slide.mpp), found.glass)
            parts = [
                tissue_map.block_maps(self.network.probabilities(blocks.read(slide, box)[0]), box)
                for box in blocks.boxes(mask)
            ]
        return mask, tissue_map.TissueMap.of(blocks, mask, parts)

    def see(self, path: Path, mpp: float | None = None) -> Seen:
        mask, whole = self.maps(path, mpp)
        finds, size = whole.finds(), tuple(whole.blocks.mpp / whole.blocks.scale)
        found = Compartments.of(whole.regions(finds), {}, mask, size[0], detect=True)
        screened = screen([find[:2] for find in finds], mask, size)
        usable = {one.geometry for one in screened if not one.problem}
        kept = [f for f in finds if f.outline in usable and found.cortex.intersects(f.outline)]
        return Seen(mask, kept, found)

    def study(self, name: str) -> Iterator[tuple[pd.Series, Seen]]:
        for _, row in pd.read_csv(self.data / name / "slides.csv").iterrows():
            if row.patient_id in self.patients or not self.patients:
                [path] = (self.data / name / "slides").glob(f"{row.slide_id}.*")
                yield row, self.see(path, row.mpp)


def _summed(rows: list[dict[str, object]], by: str) -> pd.DataFrame:
    sums = pd.DataFrame(rows).groupby(by).sum()
    sums.loc["all"] = sums.sum()
    scores = {"precision": sums.both / sums.found, "recall": sums.both / sums.drawn}
    return sums.assign(**scores, f1=2 * sums.both / (sums.drawn + sums.found))


def he_regions(bench: Bench) -> pd.DataFrame:
    rows = []
    for row, seen in bench.study("he-regions"):
        [path] = (bench.data / "he-regions" / "annotations").glob(f"{row.slide_id}.*")
        shapes = read_outlines(path, {}).shapes
        opens, scars = (shapes.get(name, []) for name in classes.GLOMERULI)
        called = [find.outline for find in seen.finds if find.structure == classes.SCLEROSED]
        counts = {"drawn": len(opens + scars), "found": len(seen.finds)}
        counts |= {"both": sum(matches(opens + scars, seen.outlines)), "scars": len(scars)}
        counts |= {"scars_found": sum(matches(scars, seen.outlines)), "called": len(called)}
        rows.append(
            counts | {"scars_named": sum(matches(scars, called)), "patient": row.patient_id}
        )
    sums = _summed(rows, "patient")
    errors = (sums.called / sums.found - sums.scars / sums.drawn).abs()
    errors["all"] = errors.drop("all").mean()
    return sums.assign(sclerosed_recall=sums.scars_found / sums.scars, share_error=errors)


def hubmap(bench: Bench) -> pd.DataFrame:
    """A find on a sclerosed glomerulus that the consortium left unmarked is not counted."""
    rows = []
    for slide in (slide for slide in labelled_slides(bench.data) if slide.use == "test"):
        drawn, finds = slide.published(), bench.see(slide.path).outlines
        scars = shapely.union_all(slide.outlines().get(classes.SCLEROSED, []))
        right = matches(finds, drawn)
        spared = sum(
            not hit and scars.intersects(f.centroid) for f, hit in zip(finds, right, strict=True)
        )
        counts = {"drawn": len(drawn), "found": len(finds) - spared, "both": sum(right)}
        rows.append(counts | {"unmarked_scars": spared, "patient": slide.patient_id})
    return _summed(rows, "patient")


def four_stains(bench: Bench) -> pd.DataFrame:
    """A find is right if its centre is in a label's circle. Doubtful labels count neither way."""
    labels, rows = pd.read_csv(Path(__file__).parent / "labels" / "four-stains.csv"), []
    clinical = pd.read_csv(bench.data / "four-stains" / "clinical.csv", index_col="patient_id")
    grades = clinical.filter(like="ifta").map(GRADES.get).median(axis=1)
    areas = []
    for row, seen in bench.study("four-stains"):
        own = labels[labels.slide_id == row.slide_id]
        circles = shapely.buffer(shapely.points(own.x, own.y), own.radius)
        inside = shapely.contains(np.asarray(circles)[:, None], shapely.centroid(seen.outlines))
        is_sure = (own.label == "glomerulus").to_numpy()
        spared = inside[~is_sure].any(axis=0) & ~inside[is_sure].any(axis=0)
        counts = {"drawn": is_sure.sum(), "found": len(seen.finds) - spared.sum()}
        rows.append(counts | {"both": inside[is_sure].any(axis=1).sum(), "stain": row.stain})
        cortex, scar = map(seen.pixels, (seen.compartments.cortex, seen.compartments.scarred))
        for stain in (row.stain, "all"):
            areas.append(
                {"stain": stain, "patient": row.patient_id, "cortex": cortex, "scar": scar}
            )
    sums = pd.DataFrame(areas).groupby(["stain", "patient"]).sum()
    shares = (sums.scar / sums.cortex).unstack("stain")
    rho = shares.corrwith(grades, method="spearman")
    return _summed(rows, "stain").assign(scar_rho=rho, no_cortex=shares.isna().sum())


def trichrome_regions(bench: Bench) -> pd.DataFrame:
    folder, rows = bench.data / "trichrome-regions", []
    labels = pd.read_csv(folder / "labels.csv")
    for mpp in TRICHROME_MPPS:
        shares = []
        for seen in (bench.see(folder / f"{region}.jpg", mpp) for region in labels.region):
            cortex, scar = map(seen.pixels, (seen.compartments.cortex, seen.compartments.scarred))
            shares.append(scar / cortex if cortex else np.nan)
        rho = spearmanr(shares, labels.fibrosis_pct, nan_policy="omit").statistic
        rows.append({"mpp": mpp, "no_cortex": np.isnan(shares).sum(), "rho": rho})
    return pd.DataFrame(rows)


def patches(bench: Bench) -> pd.DataFrame:
    rows = []
    for path in sorted((bench.data / "structures" / "capsule").glob("*/*.jpg")):
        mask = np.asarray(Image.open(path.with_name(f"{path.stem}_mask.png")).convert("L")) > 127
        drawn = [outline for outline in traced(mask) if outline.area * PATCH_MPP**2 > 2000]
        found = bench.see(path, PATCH_MPP).outlines
        counts = {"drawn": len(drawn), "found": len(found), "both": sum(matches(drawn, found))}
        rows.append(counts | {"stain": path.parent.name})
    return _summed(rows, "stain")


def compartments(bench: Bench) -> pd.DataFrame:
    """Of each labelled compartment, the share that is taken for cortex."""
    rows = []
    for slide in (s for s in labelled_slides(bench.data) if s.patient_id in bench.patients):
        seen, drawn = bench.see(slide.path), slide.outlines()
        labelled = Compartments.of(
            {}, {n: drawn[n] for n in classes.REGIONS if n in drawn}, seen.mask, 1, True
        )
        areas = {"cortex": labelled.cortex, "scarred": labelled.scarred}
        areas["not_cortex"] = labelled.medulla | labelled.other_tissue
        for name, area in areas.items():
            pixels = {
                "all": seen.pixels(area),
                "kept": seen.pixels(area & seen.compartments.cortex),
            }
            rows.append(pixels | {"patient": slide.patient_id, "labelled": name})
    sums = pd.DataFrame(rows).groupby(["patient", "labelled"]).sum()
    return (sums.kept / sums["all"]).unstack()


MEASURES = {
    measure.__name__: measure
    for measure in (he_regions, hubmap, four_stains, trichrome_regions, patches, compartments)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("measures", nargs="+", choices=MEASURES)
    parser.add_argument("--weights", type=Path, default=SHIPPED)
    parser.add_argument("--patients", nargs="*", default=[])
    given = parser.parse_args()
    for chosen in given.measures:
        table = MEASURES[chosen](Bench(given.data, given.weights, given.patients))
        print(f"{chosen}\n{table.round(3).to_string()}\n", flush=True)
