"""A slide's compartments: what the tissue model found, under what a lab has outlined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import shapely

from renal_assets.imaging import classes
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.polygons import area_of

Geometries = Mapping[str, Sequence[shapely.Geometry]]
_COLLAR_UM = 150
_CORTICAL = (classes.CORTEX, classes.PRESERVED, classes.SCARRED)


@dataclass(frozen=True)
class Compartments:
    """Areas in level-0 pixels, which may reach onto the glass. `scarred` is part of `cortex`.

    Attributes:
        region: Where the cortex came from: "cortex" if outlined, "detected cortex", or "tissue".
        missed: How many of the marked glomeruli lie where the tissue model saw no cortex.
    """

    cortex: shapely.Geometry
    scarred: shapely.Geometry
    medulla: shapely.Geometry
    other_tissue: shapely.Geometry
    region: str
    missed: int

    @classmethod
    def of(
        cls, found: Geometries, drawn: Geometries, mask: SlideMask, mpp: float, detect: bool
    ) -> Self:
        """Without `detect`, all tissue is cortex unless an outline says otherwise.

        A `Cortex` outline is the whole of the cortex. The finer classes only correct what they
        cover, except in a Complete area, where they are all that there is of cortex and scar.
        """
        ours = {name: area_of(found.get(name, [])) for name in classes.REGIONS}
        theirs = {name: area_of(drawn.get(name, [])) for name in classes.REGIONS}
        outlined = area_of([theirs[name] for name in _CORTICAL])
        checked = area_of(drawn.get("complete", []))
        region, missed = "cortex", 0
        if classes.CORTEX in drawn:
            cortex = outlined
        elif detect:
            marks = shapely.get_parts(
                [g for name in classes.GLOMERULI for g in drawn.get(name, ())]
            )
            shapely.prepare(ours[classes.CORTEX])
            outside = marks[~shapely.intersects(ours[classes.CORTEX], marks)]
            collars = shapely.buffer(outside, _COLLAR_UM / mpp)
            cortex = area_of([ours[classes.CORTEX], *collars])
            cortex = (cortex - checked if classes.PRESERVED in drawn else cortex) | outlined
            region, missed = "detected cortex", len(outside)
        else:
            cortex, region = mask.frame, "tissue"
        for name in (classes.MEDULLA, classes.OTHER_TISSUE, classes.NO_TISSUE):
            cortex = cortex - theirs[name] if name in drawn else cortex
        scarred = ours[classes.SCARRED] - theirs[classes.PRESERVED]
        if classes.SCARRED in drawn:
            scarred = (scarred - checked) | theirs[classes.SCARRED]
        medulla, other = (
            (ours[name] - theirs[rival] - theirs[classes.NO_TISSUE] | theirs[name]) - cortex
            for name, rival in (
                (classes.MEDULLA, classes.OTHER_TISSUE),
                (classes.OTHER_TISSUE, classes.MEDULLA),
            )
        )
        return cls(cortex, area_of(scarred & cortex), medulla, other, region, missed)

    def by_name(self) -> dict[str, shapely.Geometry]:
        """Under the classes of outline that would give them again."""
        return {
            classes.CORTEX: self.cortex,
            classes.SCARRED: self.scarred,
            classes.MEDULLA: self.medulla,
            classes.OTHER_TISSUE: self.other_tissue,
        }
