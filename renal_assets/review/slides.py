"""One slide, as its page sees and edits it."""

import io
from dataclasses import replace
from typing import Any

from PIL import Image

from renal_assets.methods.common.pixels import shared_slide
from renal_assets.pipeline.resolve import resolve_slide
from renal_assets.report.biopsy_pages import slide_key
from renal_assets.results.query import records
from renal_assets.review.journal import Journal, RefusedError, UnknownError
from renal_assets.review.outlines import Draft
from renal_assets.review.requests import SlideEdit
from renal_assets.steps.entries import review_version
from renal_assets.steps.inventory import published_inventory, take_inventory
from renal_assets.study.folder import Study
from renal_assets.study.review import ReviewFolder

_SIDE, _MAX_UM = 256, 2000


class ReviewedSlide:
    """Found by the key that its page has, so that no request names a file."""

    def __init__(self, study: Study, key: str) -> None:
        inventory = published_inventory(study)
        found = [name for name in (inventory.slides if inventory else ()) if slide_key(name) == key]
        if not found:
            raise UnknownError(key)
        self.study, self.slide_id, folder = study, found[0], ReviewFolder(study.root)
        self._files = folder.outlines(self.slide_id), folder.exclusion(self.slide_id)
        self._journal, self._slide = (
            Journal(folder, *self._files),
            resolve_slide(study, self.slide_id),
        )

    def state(self) -> dict[str, Any]:
        reason = self._files[1].read_text("utf-8") if self._files[1].exists() else None
        state: dict[str, Any] = self._journal.summary() | {"exclusion": reason}
        try:
            draft = self._draft()
        except RefusedError as error:
            return state | {"glomeruli": None, "why_not": str(error)}
        outlines = {"glomeruli": draft.glomeruli(), "compartments": draft.compartments()}
        return state | outlines | {"reviewed_by": draft.note.reviewed_by}

    def scores(self) -> dict[str, Any]:
        """The biopsy's, and whether they have taken in every edit of the slide."""
        rows = records(
            self.study.root,
            "SELECT status, error, review_version, s.stain, feature, score, ci_low, ci_high FROM "
            "slides "
            "LEFT JOIN scores s ON (s.patient_id, s.biopsy_id, s.stain) IS NOT DISTINCT FROM "
            "(slides.patient_id, slides.biopsy_id, slides.stain) WHERE slide_id = ?",
            self.slide_id,
        )
        is_current = any(
            row["status"] != "pending" and row["review_version"] == review_version(self._files)
            for row in rows
        )
        return {
            "current": is_current,
            "error": rows and rows[0]["error"],
            "scores": [r for r in rows if r["feature"]],
        }

    def edit(self, edit: SlideEdit) -> dict[str, Any]:
        outlines, exclusion = self._files
        with self._journal.editing(edit.version):
            if edit.action == "undo":
                self._journal.undo(edit.who)
            elif edit.action == "include":
                self._journal.write(exclusion, None, edit.who, "included again")
            elif edit.action == "exclude":
                if not edit.reason:
                    raise RefusedError("Give a reason.")
                self._journal.write(exclusion, edit.reason, edit.who, "excluded")
            else:
                action = (draft := self._draft()).apply(edit)
                self._journal.write(outlines, draft.text(edit.who), edit.who, action)
            return self.state()

    def picture(self, x: float, y: float, size: float) -> bytes:
        """A JPEG of the square about a point, in the slide's own colours."""
        reader = shared_slide(self._slide.file)
        if not (1 <= size <= _MAX_UM / reader.mpp[0] and max(abs(x), abs(y)) < 1e7):
            raise RefusedError("There is no such place.")
        box = round(x - size / 2), round(y - size / 2), round(size), round(size)
        Image.fromarray(reader.read_box(box, (_SIDE, _SIDE), [])).save(
            data := io.BytesIO(), "JPEG", quality=85
        )
        return data.getvalue()

    def _draft(self) -> Draft:
        """An undo may have taken away the file that the inventory last saw."""
        slide, seen = self._slide, self._slide.entry.annotation
        if seen and not (self.study.root / seen.path).exists():
            slide = replace(slide, entry=take_inventory(self.study).slides[self.slide_id])
        return Draft(slide)
