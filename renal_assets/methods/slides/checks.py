"""The checks of a slide's image, and the leaf asset that makes every method's checks."""

from collections.abc import Mapping
from pathlib import Path

from renal_assets.methods.slides.outputs import NO_TISSUE, Scan
from renal_assets.results.store import Receipt
from renal_assets.steps.checks import READINGS, Check, Reading, Readings, at_most
from renal_assets.steps.declarations import SlideAsset, SlideStep
from renal_assets.steps.state import SlideState
from renal_assets.steps.step_list import StepList


def _tissue(slide: SlideState) -> Reading | None:
    if scan := Scan.if_any(slide):
        return Reading(failed=False, value=scan.tissue_mm2, limit=0)
    return Reading(failed=True, value=0, limit=0) if NO_TISSUE in slide.noted else None


def _pixel_size(scan: Scan) -> Reading | None:
    return at_most(abs(scan.stated_mpp / scan.mpp - 1), 0.1) if scan.stated_mpp else None


CHECKS: tuple[Check[SlideState], ...] = (
    Check(
        "has_tissue",
        NO_TISSUE,
        "Square millimetres of tissue.",
        "None was found outside the areas marked Ignore. Look at the scan's tissue mask.",
        _tissue,
    ),
    Check(
        "in_focus",
        "out_of_focus",
        "The share of sampled tissue that is blurred.",
        "Blur changes the scores. Rescan the slide, or exclude it in slides.csv.",
        Scan.reading(lambda scan: at_most(scan.blurred_share, 0.25)),
    ),
    Check(
        "pixel_size_agrees",
        "mpp_overridden",
        "How far the file's pixel size is from that in slides.csv, as a share.",
        "That in slides.csv is used. If it is wrong, so is every size.",
        Scan.reading(_pixel_size),
    ),
    Check(
        "annotations_current",
        "annotations_predate_scan",
        "1 if the slide's file was replaced and its outlines were not.",
        "They may lie on other tissue now. Check them, and edit one to clear this.",
        lambda slide: (
            at_most(slide.annotations_predate_scan, 0) if slide.entry.annotation else None
        ),
    ),
)


def slide_quality(steps: StepList) -> SlideStep:
    checks = tuple(check for method in steps.methods for check in method.checks)

    def run(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
        readings = {}
        for check in checks:
            noted = Reading(failed=True) if check.flag in slide.noted else None
            if reading := check.measure(slide) or noted:
                readings[check.name] = reading
        (folders["slide_quality"] / READINGS).write_bytes(Readings.dump_json(readings))
        flags = [c.flag for c in checks if c.name in readings and readings[c.name].failed]
        return {"slide_quality": Receipt(facts={"flags": ", ".join(flags) or "none"}, flags=flags)}

    read = {"slide_scan", *(need for check in checks for need in check.needs)}
    return SlideAsset(
        name="slide_quality",
        description="The slide's checks and flags. No pixel work depends on them.",
        group="quality",
        needs=tuple(name for name in steps.assets if name in read),
        checks=checks,
    ).made_by(run)
