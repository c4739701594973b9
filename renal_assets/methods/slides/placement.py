"""Put a slide's outlines on its pixels, or say why their frame is in doubt."""

from dataclasses import replace

import shapely

from renal_assets.errors import BadInputError
from renal_assets.imaging.classes import GLOMERULI
from renal_assets.imaging.glomeruli import screen
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.readers import SlideReader
from renal_assets.methods.slides.outputs import Scan
from renal_assets.steps.inventory import annotation_path
from renal_assets.steps.state import SlideState
from renal_assets.study.annotations.outlines import Outlines, read_outlines

_SAME_SCALE = 0.03


def outlines_of(slide: SlideState) -> Outlines:
    """The slide's annotations in level-0 pixels."""
    scan = Scan.of(slide)
    return _placed(slide, _read(slide), scan, [scan.stated_mpp or scan.mpp, scan.mpp])


def area_to_ignore(slide: SlideState, reader: SlideReader) -> shapely.Geometry | None:
    drawn = _read(slide)
    drawn = replace(drawn, shapes={k: v for k, v in drawn.shapes.items() if k == "ignore"})
    return _placed(
        slide, drawn, reader, [(reader.stated_mpp or reader.mpp)[0], reader.mpp[0]]
    ).area("ignore")


def require_origin(slide: SlideState, mask: SlideMask) -> None:
    """GeoJSON does not say from which corner it measures, but its glomeruli may show it."""
    if not (slide.entry.annotation and any(mask.bounds[:2])) or slide.entry.annotation.frame:
        return
    if (drawn := _read(slide)).frame != "scanned_area":
        return

    def on_tissue(origin: tuple[int, ...]) -> int:
        shapes = drawn.placed(origin, None).shapes
        own = [(geometry, name) for name in GLOMERULI for geometry in shapes.get(name, ())]
        return sum(not one.problem for one in screen(own, mask, Scan.of(slide).pixel_size))

    if on_tissue((0, 0)) > on_tissue(mask.bounds[:2]):
        cause = (
            "More of the outlines lie on tissue if measured from the slide's corner, and not "
            "from the scanned area's."
        )
        raise _in_doubt(cause, '"slide" or "scanned area"')


def _read(slide: SlideState) -> Outlines:
    classes = slide.entry.annotation.classes if slide.entry.annotation else {}
    return read_outlines(annotation_path(slide.study, slide.entry), classes)


def _placed(
    slide: SlideState, drawn: Outlines, image: Scan | SlideReader, mpps: list[float]
) -> Outlines:
    """`mpps` are the file's own pixel size, and the one in use."""
    if not (drawn.shapes and slide.entry.annotation):
        return drawn
    frame, (left, top, width, height) = slide.entry.annotation.frame, image.bounds
    is_rescaled = drawn.mpp and all(abs(drawn.mpp / mpp - 1) > _SAME_SCALE for mpp in mpps)
    if frame is None and is_rescaled:
        cause = (
            f"The outlines were drawn at {drawn.mpp:g} µm per pixel, and the slide has {mpps[1]:g}."
        )
        raise _in_doubt(cause, '"rescaled", or if their pixels are the slide\'s, "slide"')
    if frame is None and image.orientation != 1:
        cause = "The image has an orientation tag, so some programs show it turned or flipped."
        raise _in_doubt(cause, '"as shown", or if they were drawn on the stored pixels, "slide"')
    if frame is None and drawn.is_imagescope and slide.entry.path.lower().endswith(".scn"):
        cause = "ImageScope shows a Leica SCN turned, and how its outlines lie cannot be confirmed."
        raise _in_doubt(
            f"{cause} Export them from QuPath.", '"slide" only if you have checked that'
        )
    if frame in ("slide", "scanned area") and drawn.frame != "nanometres":
        drawn = replace(drawn, frame="slide" if frame == "slide" else "scanned_area")
    placed = drawn.placed(image.bounds, image.from_nanometres)
    if frame == "rescaled" and drawn.mpp and is_rescaled:
        placed = placed.moved((drawn.mpp / mpps[1], 0, 0, drawn.mpp / mpps[1], 0, 0))
    if frame == "as shown":
        placed = placed.moved(_to_stored(image.orientation, width, height))
    scanned = shapely.box(left, top, left + width, top + height)
    for name in placed.shapes.keys() - set(GLOMERULI):  # those are counted, and flagged
        if not shapely.intersects(scanned, placed.shapes[name]).any():
            raise BadInputError(
                f"The outlines of {name} lie off the slide. They may be of another scan, or of "
                "another scale. Draw them on this file."
            )
    return placed


def _to_stored(orientation: int, width: int, height: int) -> tuple[float, ...]:
    """From the picture as shown, by the meanings of TIFF's and EXIF's tag."""
    across = -1 if orientation in (2, 3, 7, 8) else 1
    down = -1 if orientation in (3, 4, 6, 7) else 1
    turning = (0, across, down, 0) if orientation > 4 else (across, 0, 0, down)
    return *turning, width * (across < 0), height * (down < 0)


def _in_doubt(cause: str, answers: str) -> BadInputError:
    return BadInputError(f"{cause} Under [annotations] in study.toml, set frame to {answers}.")
