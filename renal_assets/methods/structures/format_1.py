"""What a stain does while its segmenter is of format 1, so that its scores stay as they were.

That segmenter finds no compartments. The cortex is drawn about its glomeruli, and a biopsy's
slides are taken for levels of one core.
"""

import shapely

from renal_assets.imaging.classes import CORTEX, GLOMERULI
from renal_assets.imaging.segmentation import Shapes
from renal_assets.methods.slides.outputs import Scan
from renal_assets.steps.state import SlideState
from renal_assets.study.annotations.outlines import Outlines

_MIN_GLOMERULI = 3


def cortex_about_glomeruli(
    slide: SlideState, outlines: Outlines, marked: list[shapely.Geometry], found: Shapes
) -> tuple[shapely.Geometry | None, str]:
    """The cortex, or None where all tissue counts, and which of those it is."""
    if (cortex := outlines.area(CORTEX)) is not None:
        return cortex, "cortex"
    # Unmarked finds count too, or marking a few glomeruli would shrink the cortex to them.
    known = shapely.union_all([*marked, outlines.area("complete")])
    finds = [g for name in GLOMERULI for g in found.get(name, ())]
    glomeruli = marked + [g for g in finds if not known.intersects(g.centroid)]
    settings = slide.study.settings.cortex
    if not settings.estimate or len(glomeruli) < _MIN_GLOMERULI:
        return None, "tissue"
    reach, centres = settings.reach_um / Scan.of(slide).mpp, shapely.centroid(glomeruli)
    # Grown twice as far and shrunk back, which spans a scar that has lost its glomeruli.
    cortex = shapely.multipoints(centres).buffer(2 * reach).buffer(-reach).simplify(reach / 50)
    return cortex, "estimated cortex"
