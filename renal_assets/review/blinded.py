"""A rater labels random images of each cluster, and is told nothing of them."""

from pathlib import Path
from typing import Any

import numpy as np

from renal_assets.imaging.pictures import save_picture, thumbnail
from renal_assets.methods.glomeruli.crops import open_crops
from renal_assets.methods.words.tiles import read_tiles
from renal_assets.pipeline.resolve import resolve_slide
from renal_assets.results.files import appearing_whole, lock_at, read_irreplaceable
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.layout import CLUSTERED
from renal_assets.results.query import records
from renal_assets.review.journal import Journal, RefusedError, UnknownError
from renal_assets.review.requests import Rating
from renal_assets.study.folder import Study
from renal_assets.study.ratings import DRAW, RATERS, Draw, DrawnImage, Rater
from renal_assets.study.review import ReviewFolder

_SIDE = 448
_IMAGES = {
    "words": (
        "tile_words",
        "SELECT slide_id, word AS cluster, x + size / 2 AS x, y + height / 2 AS y, tile_index AS "
        "place FROM tiles",
    ),
    "glomeruli": (
        "glomerulus_crops",
        "SELECT slide_id, cluster, x, y, crop_index AS place FROM glomeruli",
    ),
}


class BlindedReview:
    def __init__(self, study: Study, model_id: str) -> None:
        methods = {CLUSTERED[method][0]: method for method in _IMAGES}
        found = records(study.root, "FROM models WHERE active AND model_id = ?", model_id)
        if not found or found[0]["kind"] not in methods:
            raise UnknownError(model_id)
        self._study, self._model, self._review = study, found[0], ReviewFolder(study.root)
        self._method, self._folder = (
            methods[found[0]["kind"]],
            self._review.ratings(found[0]["model_id"]),
        )

    def state(self, who: str) -> dict[str, Any]:
        """Each rater has an order of their own, and sees no other's labels."""
        if not self._folder.exists():
            return {"labels": None}
        draw, (rater, journal, _) = self._draw(), self._rater(who)
        order = np.random.default_rng(int(fingerprint(who.casefold()), 16)).permutation(
            len(draw.images)
        )
        left = [image for image in order.tolist() if image not in rater.labels]
        progress = {"next": left[:2], "done": len(rater.labels), "total": len(order)}
        return {"labels": draw.labels} | progress | journal.summary()

    def edit(self, rating: Rating) -> dict[str, Any]:
        if rating.action == "start":
            with lock_at(self._review.root / ".lock"):
                if not self._folder.exists():
                    self._make_draw()
            return self.state(rating.who)
        with self._rater(rating.who)[1].editing(rating.version):
            draw, (rater, journal, path) = self._draw(), self._rater(rating.who)
            if rating.action == "undo":
                journal.undo(rating.who)
            elif rating.label in draw.labels and rating.image < len(draw.images):
                rater.labels[rating.image] = rating.label
                journal.write(
                    path, rater.model_dump_json(), rating.who, f"labelled one {rating.label}"
                )
            else:
                raise RefusedError("There is no such image or label.")
            return self.state(rating.who)

    def picture(self, image: int) -> bytes:
        if not (path := self._folder / f"{image}.jpg").exists():
            raise UnknownError(image)
        return path.read_bytes()

    def _draw(self) -> Draw:
        if not self._folder.exists():
            raise RefusedError("The review has not begun.")
        return read_irreplaceable(self._folder / DRAW, Draw)

    def _rater(self, who: str) -> tuple[Rater, Journal, Path]:
        path = self._folder / RATERS / f"{fingerprint(who.casefold())}.json"
        rater = read_irreplaceable(path, Rater) if path.exists() else Rater(name=who)
        return rater, Journal(self._review, path), path

    def _make_draw(self) -> None:
        """The pictures are kept, so that no later edit of a slide changes what was rated."""
        settings, (asset, images) = self._study.settings, _IMAGES[self._method]
        shuffled = f"md5(concat({settings.seed}, slide_id, place))"
        rows = records(
            self._study.root,
            f"FROM ({images} WHERE model_id = ?) QUALIFY row_number() OVER (PARTITION BY cluster "
            f"ORDER BY {shuffled}) <= {settings.review.per_cluster} ORDER BY md5({shuffled})",
            self._model["model_id"],
        )
        labels = (
            settings.review.tile_labels
            if self._method == "words"
            else settings.review.glomerulus_labels
        )
        draw = Draw(
            stain=self._model["stain"],
            method=self._method,
            labels=labels,
            images=[DrawnImage(**row) for row in rows],
        )
        with appearing_whole(self._folder) as draft:
            slides = {
                name: resolve_slide(self._study, name) for name in {row["slide_id"] for row in rows}
            }
            if any(asset not in own.receipts or own.due for own in slides.values()):
                raise RefusedError(
                    "Some slides are being rescored. Start again when they are done."
                )
            for number, row in enumerate(rows):
                slide, place = slides[row["slide_id"]], row["place"]
                image = (
                    read_tiles(slide, np.array([place]))[0]
                    if self._method == "words"
                    else open_crops(slide)[place]
                )
                save_picture(draft / f"{number}.jpg", thumbnail(image, _SIDE))
            (draft / DRAW).write_text(draw.model_dump_json(), encoding="utf-8")
