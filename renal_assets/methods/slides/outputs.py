"""What the scan of a slide leaves for later steps."""

from renal_assets.steps.state import SlideState

MASK, SECTIONS, LOOKS = "mask.npz", "sections.npz", "looks.npz"
MAX_BLURRED_SHARE = 0.25


def scanner_of(slide: SlideState) -> str | None:
    scan = slide.receipts.get("slide_scan")
    return slide.entry.details.scanner or (scan.facts.get("scanner") if scan else None)
