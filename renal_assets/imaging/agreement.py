"""How well what a segmenter found agrees with what was drawn."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import shapely

from renal_assets.imaging import classes
from renal_assets.imaging.compartments import Compartments, Geometries
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.polygons import area_of, parts_of
from renal_assets.imaging.segmentation import matches
from renal_assets.imaging.training_slides import COMPLETE, IGNORE

Counts = Counter[tuple[str, str]]


def tally(
    drawn: Geometries,
    found: Geometries,
    names: Collection[str],
    mask: SlideMask,
    pixel_size: tuple[float, float],
) -> Counts:
    """For these classes, areas in µm² and counts of glomeruli: drawn, found and in common.
    Only where the outlines settle the class is anything counted."""
    complete, ignored = (area_of(drawn.get(name, [])) for name in (COMPLETE, IGNORE))
    theirs, marked = {}, shapely.Polygon()
    for name in reversed(classes.STRUCTURES):
        theirs[name] = area_of(drawn.get(name, [])) - marked
        marked |= theirs[name]
    counts, unit, checked = Counts(), float(np.prod(pixel_size)), (marked | complete) - ignored
    if classes.SCLEROSED not in names:  # then Glomerulus stands for both kinds
        either = [one for name in classes.GLOMERULI for one in found.get(name, ())]
        found = {**found, classes.GLOMERULUS: either, classes.SCLEROSED: []}
    for name in (name for name in classes.STRUCTURES[1:] if name in names):
        known = checked if name in classes.GLOMERULI or name in drawn else marked - ignored
        ours = area_of(area_of(shapely.make_valid(found.get(name, []))) & known)
        areas = {"drawn": theirs[name] & known, "found": ours, "both": ours & theirs[name]}
        counts.update({(name, key): round(area.area * unit) for key, area in areas.items()})
    for key, pixels in _compartments(drawn, found, mask, pixel_size[0]):
        counts[key] += round(pixels * mask.scale.prod() * unit)
    marks, finds = (
        [
            one
            for name in classes.GLOMERULI
            for one in parts_of(list(shapes.get(name, ())))
            if one.centroid.within(checked)
        ]
        for shapes in (drawn, found)
    )
    tallies = {"drawn": len(marks), "found": len(finds), "both": sum(matches(marks, finds))}
    return counts + Counter({("detection", key): count for key, count in tallies.items()})


def _compartments(
    drawn: Geometries, found: Geometries, mask: SlideMask, mpp: float
) -> Iterator[tuple[tuple[str, str], int]]:
    """In the mask's pixels, on the tissue that has an outline of any compartment."""
    if not (outlined := [one for name in classes.REGIONS for one in drawn.get(name, ())]):
        return
    known = mask.tissue_in(area_of([*outlined, *drawn.get(COMPLETE, ())]))
    theirs = Compartments.of({}, drawn, mask, mpp, detect=True).by_name()
    ours = Compartments.of(found, {}, mask, mpp, detect=True).by_name()
    for name in (name for name in theirs if name in drawn):
        first, second = (mask.tissue_in(own[name]) & known for own in (theirs, ours))
        for key, pixels in {"drawn": first, "found": second, "both": first & second}.items():
            yield (name, key), int(pixels.sum())


def agreement_of(counts: Counts) -> dict[str, float]:
    """As "STRUCTURE MEASURE". Accuracy is the share of what was drawn that was found."""
    metrics = {}
    for name in dict.fromkeys(name for name, _ in counts):
        drawn, found, both = (counts[name, key] for key in ("drawn", "found", "both"))
        if drawn:
            metrics[f"{name} accuracy"] = both / drawn
            metrics[f"{name} iou"] = both / (drawn + found - both)
            metrics[f"{name} dice"] = 2 * both / (drawn + found)
    return metrics
