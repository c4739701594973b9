"""A stain's tiles or glomeruli, in the space that their model clusters in."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from renal_assets.errors import NotReadyError, StudyError
from renal_assets.pipeline.catalog import steps_of
from renal_assets.results.models import ModelShelf
from renal_assets.results.query import connected
from renal_assets.results.store import Store
from renal_assets.results.tile_store import open_embeddings
from renal_assets.study.folder import Study

IMAGES = {
    "tiles": ("visual_dictionary", "embedding_store", "tile_index"),
    "glomeruli": ("glomerulus_model", "glomerulus_embedding_store", "crop_index"),
}
"""By table: its model, the column of slides with its embeddings, and the column of their rows."""


@dataclass(frozen=True)
class Embedded:
    """Rows of the table with their patients, and the (rows, dimensions) point of each."""

    rows: pd.DataFrame
    points: NDArray[np.float32]

    @classmethod
    def of(cls, study: Study, table: str, condition: str, *parameters: object) -> Self:
        """Of the rows `t` that meet the SQL `condition`, which must all be of one model."""
        kind, store, index = IMAGES[table]
        with connected(study.root) as connection:
            rows = connection.execute(
                f"SELECT s.patient_id, s.biopsy_id, s.{store} AS store, t.* FROM {table} t "
                f"JOIN slides s USING (slide_id) WHERE {condition} ORDER BY slide_id, {index}",
                parameters,
            ).df()
        points, transform = [], getattr(steps_of(study).assets[kind], "transform")  # noqa: B009
        load = functools.cache(ModelShelf(study.root).load)
        try:
            for (_, path, model_id), own in rows.groupby(
                ["slide_id", "store", "model_id"], sort=False
            ):
                stored = np.asarray(
                    open_embeddings(Store(study.root).verified(*path.split("/")[2:4]))
                )
                points.append(transform(load(kind, model_id), stored[own[index].to_numpy()]))
        except NotReadyError as error:
            raise StudyError(f"{error} Do `run()`.") from error
        return cls(
            rows.drop(columns=["store", "outline"], errors="ignore"),
            np.concatenate(points or [np.empty((0, 0), np.float32)]),
        )

    def nearest(self, tile: "Embedded", count: int) -> pd.DataFrame:
        """Other patients' rows that are most like the first of `tile`, with their `distance`."""
        own = tile.rows.iloc[0]
        others = (self.rows["patient_id"] != own["patient_id"]) & (
            self.rows["slide_id"] != own["slide_id"]
        )
        distances = np.linalg.norm(self.points - tile.points[0], axis=1)
        return (
            self.rows.assign(distance=distances)[others]
            .nsmallest(count, "distance")
            .reset_index(drop=True)
        )


def tile_at(study: Study, slide_id: str, x: float, y: float) -> Embedded:
    here = "slide_id = ? AND ? - x BETWEEN 0 AND size - 1 AND ? - y BETWEEN 0 AND height - 1"
    if (found := Embedded.of(study, "tiles", here, slide_id, int(x), int(y))).rows.empty:
        raise StudyError(f"No tile of {slide_id} that counts lies at x = {x:g}, y = {y:g}.")
    return found
