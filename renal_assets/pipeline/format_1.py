"""What a stain does while its segmenter is of format 1, so that its scores stay as they were.

That segmenter finds no compartments. The cortex is drawn about its glomeruli, and a biopsy's
slides are taken for levels of one core.
"""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from renal_assets.imaging.classes import CORTEX, GLOMERULI
from renal_assets.pipeline.state import SlideState

if TYPE_CHECKING:
    import shapely

    from renal_assets.imaging.segmentation import Shapes
    from renal_assets.study.annotations.outlines import Outlines

NOTICE = (
    "The {stain} slides keep the detector of an earlier release, so that their scores stay. It "
    "misses most sclerosed glomeruli and the scarred cortex around them, which makes the sickest "
    "biopsies look healthier, and it uses no outline of scar, medulla or other tissue. "
    "`renal refit STUDY --segmenter` takes up the tissue model, and changes the scores."
)
_MIN_GLOMERULI = 3


def cortex_about_glomeruli(
    slide: SlideState, outlines: "Outlines", marked: list["shapely.Geometry"], found: "Shapes"
) -> tuple["shapely.Geometry | None", str]:
    """The cortex, or None where all tissue counts, and which of those it is."""
    import shapely

    if (cortex := outlines.area(CORTEX)) is not None:
        return cortex, "cortex"
    # Unmarked finds count too, or marking a few glomeruli would shrink the cortex to them.
    known = shapely.union_all([*marked, outlines.area("complete")])
    finds = [g for name in GLOMERULI for g in found.get(name, ())]
    glomeruli = marked + [g for g in finds if not known.intersects(g.centroid)]
    settings = slide.study.settings.cortex
    if not settings.estimate or len(glomeruli) < _MIN_GLOMERULI:
        return None, "tissue"
    reach, centres = settings.reach_um / slide.facts["mpp"], shapely.centroid(glomeruli)
    # Grown twice as far and shrunk back, which spans a scar that has lost its glomeruli.
    cortex = shapely.multipoints(centres).buffer(2 * reach).buffer(-reach).simplify(reach / 50)
    return cortex, "estimated cortex"


def measures_of_levels(
    slides: Sequence[SlideState],
) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """Morphometry's sums over all slides, those of the fullest, and its effective sizes."""
    facts, sums = [slide.receipts["morphometry"].facts for slide in slides], Counter[str]()
    for own in facts:
        sums.update(own["measures"])
    fullest = max(facts, key=lambda own: (own["measures"]["glomeruli"], own["measures"]["region"]))
    widest = max(own["measures"]["region"] for own in facts)
    return sums, Counter(fullest["measures"] | {"region": widest}), Counter(fullest["sizes"])
