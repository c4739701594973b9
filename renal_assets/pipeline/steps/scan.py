"""The first look at each slide, and the colour reference made from those looks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from renal_assets.errors import BadInputError
from renal_assets.pipeline.declarations import INVENTORY, Check, ModelStep, SlideAsset, SlideStep
from renal_assets.pipeline.inventory import Entry, annotation_path
from renal_assets.pipeline.state import SlideState
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    from renal_assets.imaging.reinhard import ColourStatistics

MASK, THUMBNAIL = "mask.npz", "thumbnail.png"
MAX_BLURRED_SHARE = 0.25


def slide_colour(slide: SlideState) -> "ColourStatistics":
    import numpy as np

    from renal_assets.imaging.reinhard import ColourStatistics

    facts = slide.receipts["slide_scan"].facts
    return ColourStatistics(np.array(facts["colour_mean"]), np.array(facts["colour_sd"]))


def _scan(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    from renal_assets.imaging import focus, overview, pictures, reinhard, tissue
    from renal_assets.imaging.readers import believable, open_slide
    from renal_assets.study.annotations import read_regions

    if slide.entry.problem:
        raise BadInputError(slide.entry.problem)
    folder = folders["slide_scan"]
    with open_slide(slide.path, slide.entry.details.mpp) as reader:
        image, mask_mpp = overview.read_overview(reader)
        found = tissue.find_tissue(image, mask_mpp)
        mask = overview.SlideMask(found.labels, reader.bounds)
        regions = read_regions(annotation_path(slide.study, slide.entry), reader.bounds[:2])
        if regions.ignore is not None:
            mask = mask.without(regions.ignore)
        patches = overview.sample_patches(reader, mask)
    mask.save(folder / MASK)
    thumbnail = pictures.thumbnail(image)
    pictures.save_picture(folder / THUMBNAIL, thumbnail)
    pictures.save_picture(folder / "tissue_mask.jpg", pictures.outlined(thumbnail, mask))
    if not patches:
        cause = "No tissue was found, outside any area marked Ignore."
        return {"slide_scan": Receipt(flags=["no_tissue"], error=cause)}
    colour = reinhard.ColourStatistics.of(
        overview.coarsened(patches, reinhard.COLOUR_MPP), found.glass
    )
    blurred = focus.blurred_share(overview.coarsened(patches, focus.FOCUS_MPP))
    stated = reader.stated_mpp
    flags = {
        "out_of_focus": blurred > MAX_BLURRED_SHARE,
        "mpp_overridden": stated
        and believable(stated)
        and abs(stated[0] / reader.mpp[0] - 1) > 0.1,
    }
    facts = {
        "mpp": reader.mpp[0],
        "tissue_mm2": float((mask.labels == tissue.TISSUE).sum()) * mask_mpp**2 / 1e6,
        "blurred_share": blurred,
        "bounds": reader.bounds,
        "glass": found.glass,
        "colour_mean": colour.mean.tolist(),
        "colour_sd": colour.sd.tolist(),
    }
    return {"slide_scan": Receipt(facts=facts, flags=[flag for flag in flags if flags[flag]])}


def _reads(entry: Entry) -> object:
    return entry.problem, entry.details.mpp, entry.annotation and entry.annotation.ignore


def _fit_reference(_study: Study, slides: Sequence[SlideState], _folder: Path) -> Model:
    from renal_assets.imaging.reinhard import ColourStatistics

    target = ColourStatistics.typical_of([slide_colour(slide) for slide in slides])
    return Model({"mean": target.mean, "sd": target.sd})


SLIDE_SCAN = SlideStep(
    assets=(
        SlideAsset(
            name="slide_scan",
            description="The slide's hash, pixel size, tissue mask, colour statistics and focus.",
            group="slides",
            needs=(INVENTORY,),
            reads=_reads,
            checks=(
                Check("has_tissue", "no_tissue", "There is tissue on the slide."),
                Check("in_focus", "out_of_focus", "At most a quarter of the tissue is blurred."),
            ),
        ),
    ),
    run=_scan,
)

STAIN_REFERENCE = ModelStep(
    name="stain_reference",
    description="Frozen, one per stain: the tissue colour to which every slide is normalized.",
    group="slides",
    needs=("slide_scan",),
    fit=_fit_reference,
    shapes_embeddings=True,
)
