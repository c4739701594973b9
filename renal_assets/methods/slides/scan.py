"""Scan a slide: its tissue, sections, colours and focus."""

from collections.abc import Mapping
from pathlib import Path

from renal_assets.errors import BadInputError
from renal_assets.imaging import (
    crops,
    focus,
    format_1,
    overview,
    pictures,
    reinhard,
    sections,
    tissue,
)
from renal_assets.imaging.damage import damaged_share
from renal_assets.imaging.readers import (
    Box,
    believable,
    open_slide,
    read_picture,
    require_opening,
)
from renal_assets.methods.slides.colours import colours_of
from renal_assets.methods.slides.outputs import LOOKS, MASK, NO_TISSUE, SECTIONS, Scan
from renal_assets.methods.slides.placement import area_to_ignore
from renal_assets.results.layout import THUMBNAIL
from renal_assets.results.store import Receipt
from renal_assets.steps.inventory import crop_paths
from renal_assets.steps.state import SlideState

_COLOUR_CROPS = 200


def mask_of(slide: SlideState) -> overview.SlideMask:
    return overview.SlideMask.load(slide.result("slide_scan") / MASK)


def sections_of(slide: SlideState) -> sections.Sections:
    return sections.Sections.load(slide.result("slide_scan") / SECTIONS)


def _scan_crops(slide: SlideState, folder: Path) -> Receipt:
    files = crop_paths(slide.study, slide.entry.crops) if slide.entry.crops else []
    sample = files[:: -(-len(files) // _COLOUR_CROPS)]
    pixels = crops.all_resized(map(read_picture, sample), crops.PATCH)
    pictures.save_picture(folder / "crops.jpg", pictures.contact_sheet([list(pixels[:8])]))
    return colours_of(pixels, crops.glass_of(pixels)).receipt()


def scan_slide(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    if slide.entry.problem:
        raise BadInputError(slide.entry.problem)
    folder = folders["slide_scan"]
    if slide.entry.is_only_crops:
        return {"slide_scan": _scan_crops(slide, folder)}
    require_opening(slide.file.path)
    with open_slide(slide.file.path, slide.file.mpp) as reader:
        holes: list[Box] = []
        image, mask_mpp = overview.read_overview(reader, holes)
        find_tissue = format_1.find_tissue if slide.stain.is_format_1 else tissue.find_tissue
        found = find_tissue(image, mask_mpp)
        mask = overview.SlideMask(found.labels, reader.bounds)
        lost = sum(width * height for *_, width, height in holes) / mask.scale.prod()
        damaged = damaged_share(lost, lost + (mask.labels == tissue.TISSUE).sum())
        if (ignored := area_to_ignore(slide, reader)) is not None:
            mask = mask.without(ignored)
        patches = overview.sample_patches(reader, mask)
    mask.save(folder / MASK)
    if slide.stain.is_format_1:
        format_1.find_sections(image, mask).save(folder / SECTIONS)
    else:
        pieces, _ = sections.pieces_of(mask)
        sections.save_looks(folder / LOOKS, looks := sections.looks_of(image, pieces, mask_mpp))
        sections.Sections.find(pieces, looks).save(folder / SECTIONS)
    thumbnail = pictures.thumbnail(image)
    pictures.save_picture(folder / THUMBNAIL, thumbnail)
    pictures.save_picture(folder / "tissue_mask.jpg", pictures.outlined(thumbnail, mask))
    if not patches:
        cause = "No tissue was found, outside any area marked Ignore."
        return {"slide_scan": Receipt(flags=[NO_TISSUE], error=cause)}
    scan = Scan(
        mpp=reader.mpp[0],
        pixel_size=reader.mpp,
        bounds=reader.bounds,
        tissue_mm2=float((mask.labels == tissue.TISSUE).sum()) * mask_mpp**2 / 1e6,
        blurred_share=focus.blurred_share(overview.coarsened(patches, focus.FOCUS_MPP)),
        scanner=reader.scanner,
        orientation=reader.orientation,
        from_nanometres=reader.from_nanometres,
        stated_mpp=stated[0] if (stated := reader.stated_mpp) and believable(stated) else None,
        damaged_share=damaged,
        **dict(colours_of(overview.coarsened(patches, reinhard.COLOUR_MPP), found.glass)),
    )
    return {"slide_scan": scan.receipt()}
