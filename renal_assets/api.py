"""A study, from Python. The `renal` command calls this too."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from renal_assets.deferred import deferred
from renal_assets.defs.rounds import Progress, Tell, run_until_done
from renal_assets.errors import NotReadyError, StudyError
from renal_assets.pipeline import model_transfer
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.prune import prune
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.pipeline.run_model import request_refit
from renal_assets.pipeline.summary import Summary
from renal_assets.results.files import is_locked
from renal_assets.results.locks import Lock, LockShelf
from renal_assets.results.model_file import ModelFile
from renal_assets.results.models import ModelShelf
from renal_assets.results.query import connected, query
from renal_assets.results.store import Store
from renal_assets.steps.inventory import published_inventory, take_inventory
from renal_assets.study.folder import Study
from renal_assets.study.stains import stain_name

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from renal_assets.imaging import readers
    from renal_assets.pipeline import locking, sharing
    from renal_assets.results import annotated_data, tile_store
else:
    locking, sharing = deferred("renal_assets.pipeline", "locking", "sharing")
    [readers] = deferred("renal_assets.imaging", "readers")
    annotated_data, tile_store = deferred("renal_assets.results", "annotated_data", "tile_store")


def open_study(folder: Path | str) -> "OpenStudy":
    """The study in `folder`. Raises StudyError if that is none, or its settings are wrong."""
    return OpenStudy(Study.open(folder).root)


@dataclass(frozen=True)
class OpenStudy:
    """Each call reads the folder anew. Tables, slides and models are as last published."""

    root: Path

    def run(self, progress: Tell | None = None) -> Summary:
        """Materialize what is missing or out of date, in other processes.

        A slide that fails is in the summary's `failed`, and the others finish.

        Raises:
            StudyError: Nothing can go on. The message says why, and what to do.
        """
        return self._run(progress, None)

    def refit(
        self, colour: bool = False, segmenter: bool = False, progress: Tell | None = None
    ) -> Summary:
        """Fit new models on today's slides, and rescore. The options are `renal refit`'s."""
        study = Study.open(self.root)
        kinds = [
            step.name
            for step in steps_of(study).models
            if (segmenter if step.train else colour or not step.shapes_embeddings)
        ]
        request_refit(study, take_inventory(study), kinds, start_over=colour)
        return self.run(progress)

    def train_segmenter(self, progress: Tell | None = None) -> Summary:
        """Train the segmenter on the study's annotations, and rescore."""
        return self._run(progress, "segmenter")

    def _run(self, progress: Tell | None, train: str | None) -> Summary:
        study, tell, started = Study.open(self.root), progress or (lambda _: None), time.time()
        if is_locked(lock := Store(study.root).lock("run")):
            tell(Progress("Waiting for another run of this study to end."))
        with lock:
            state, runs = run_until_done(study, tell, train)
        return Summary.of(state, runs, time.time() - started)

    def summary(self) -> Summary:
        """Where the study stands now. Writes nothing."""
        study = Study.open(self.root)
        return Summary.of(resolve_study(study, take_inventory(study), afresh=True), foresee=True)

    def status(self) -> "pd.DataFrame":
        """A row per slide as it stands now, with `why` it is not ok. Writes nothing."""
        import pandas as pd

        columns = ["slide_id", "patient_id", "biopsy_id", "stain", "status", "why", "flags"]
        return pd.DataFrame(self.summary().slides, columns=[*columns, "n_tiles", "n_glomeruli"])

    def sql(self, sql: str, *parameters: object) -> "pd.DataFrame":
        """Query the tables. Each of the `parameters` takes the place of a `?`."""
        with connected(self.root) as connection:
            return connection.execute(sql, parameters).df()

    def rows(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The same as column names and rows, without pandas."""
        return query(self.root, sql)

    def scores(self, method: str, stain: str | None = None) -> "pd.DataFrame":
        """A row per biopsy, by patient_id and biopsy_id, and a column per feature.

        `stain` is needed if there are several, since their scores do not compare.
        """
        rows = self._of_one_stain("FROM scores", "method", method, stain)
        wide = rows.pivot(index=["patient_id", "biopsy_id"], columns="feature", values="score")
        return wide[rows["feature"].unique()].rename_axis(columns=None)

    def slide(self, slide_id: str) -> "Slide":
        rows = self.sql("FROM slides WHERE slide_id = ?", slide_id).dropna(axis="columns")
        if rows.empty:
            raise StudyError(f"The tables have no slide {slide_id}. `status()` lists the slides.")
        return Slide(self.root, slide_id, rows.iloc[0].to_dict())

    def model(self, kind: str, stain: str | None = None) -> "FrozenModel":
        """The model of this kind that made the tables."""
        model_id = self._of_one_stain("FROM models WHERE active", "kind", kind, stain)["model_id"]
        return FrozenModel(self.root, kind, model_id.item())

    def to_anndata(self, table: str, stain: str | None = None) -> "AnnData":
        """The "tiles" or "glomeruli" of one stain, with `X` in the space that they cluster in."""
        from renal_assets.pipeline.embedded import IMAGES, Embedded

        if table not in IMAGES:
            raise StudyError(f"Give {' or '.join(IMAGES)}, not {table}.")
        model_id = self.model(IMAGES[table][0], stain).model_id
        found = Embedded.of(Study.open(self.root), table, "t.model_id = ?", model_id)
        return annotated_data.annotated(found.rows, found.points, IMAGES[table][2])

    def similar(self, slide_id: str, x: float, y: float, count: int = 12) -> "pd.DataFrame":
        """Other patients' tiles that are most like the one at this level-0 pixel, nearest first."""
        from renal_assets.pipeline.embedded import Embedded, tile_at

        tile = tile_at(study := Study.open(self.root), self.slide(slide_id).slide_id, x, y)
        return Embedded.of(study, "tiles", "t.model_id = ?", tile.rows["model_id"][0]).nearest(
            tile, count
        )

    def share(self, folder: Path | str) -> list[str]:
        """Write the report to a new folder, under pseudonyms. Gives what to check in it."""
        return list(sharing.share_report(Study.open(self.root), Path(folder)))

    def _of_one_stain(self, sql: str, column: str, value: str, stain: str | None) -> "pd.DataFrame":
        rows = self.sql(f"FROM ({sql}) WHERE {column} = ?", value)
        if rows.empty:
            known = self.sql(f"SELECT DISTINCT {column} FROM ({sql}) ORDER BY 1")[column]
            raise StudyError(f"There is no {column} {value}, only {', '.join(known) or 'none'}.")
        stains = sorted(rows["stain"].unique())
        chosen = stain_name(stain) if stain else stains[0] if len(stains) == 1 else None
        if chosen not in stains:
            raise StudyError(f"Give the stain of {value} as one of {', '.join(stains)}.")
        return rows[rows["stain"] == chosen]

    def export_models(self, file: Path | str) -> ModelFile:
        """Write the models in use to a new file, with no patient id and no pixel."""
        return model_transfer.export_models(Study.open(self.root), Path(file))

    def import_models(self, file: Path | str, stain: str | None = None) -> dict[str, bool]:
        """Score with another study's models from the next `run`. Says by stain if it has them."""
        return model_transfer.import_models(Study.open(self.root), Path(file), stain)

    def use_models(self, set_id: str) -> list[str]:
        """Go back to an earlier set of models from the next `run`. Gives the stains concerned."""
        return model_transfer.use_models(Study.open(self.root), set_id)

    def lock(self, name: str, progress: Tell | None = None) -> Lock:
        """Run the study, and freeze its plan, inputs and results under locks/NAME."""
        locking.require_free(Study.open(self.root), name)
        self.run(progress)
        lock = locking.lock_analysis(Study.open(self.root), name)
        self.run(progress)  # the tables and the report say which tests are locked
        return lock

    def verify(self, name: str, progress: Tell | None = None) -> "locking.Verification":
        """Run the study, compute its statistics anew, and compare all with the lock."""
        LockShelf(self.root).lock(name)
        self.run(progress)
        return locking.verify_analysis(Study.open(self.root), name)

    def prune(self) -> tuple[int, int]:
        """Delete the results that are no longer in use. Gives how many, and their bytes."""
        return prune(Study.open(self.root))


@dataclass(frozen=True)
class Slide:
    """`details` is its row of the table slides, without the NULLs."""

    root: Path
    slide_id: str
    details: dict[str, Any] = field(repr=False)

    @property
    def tiles(self) -> Any:
        """(tiles, size, size, 3) normalized RGB in Zarr, by `tile_index`. Not all of them count."""
        return tile_store.open_tiles(self._folder("tile_store"))

    @property
    def embeddings(self) -> NDArray[np.float32]:
        """(tiles, features), by `tile_index`, as the encoder gave them."""
        return np.asarray(tile_store.open_embeddings(self._folder("embedding_store")))

    @property
    def crops(self) -> Any:
        """(glomeruli, size, size, 3) normalized RGB in Zarr, by `crop_index`."""
        return tile_store.open_tiles(self._folder("crop_store"))

    @property
    def glomerulus_embeddings(self) -> NDArray[np.float32]:
        """(glomeruli, views, features), by `crop_index`."""
        return np.asarray(tile_store.open_embeddings(self._folder("glomerulus_embedding_store")))

    def open(self) -> "readers.SlideReader":
        """The slide's own pixels, at the pixel size that the study gives it."""
        inventory = published_inventory(Study.open(self.root))
        entry = inventory.slides.get(self.slide_id) if inventory else None
        if entry is None or entry.is_only_crops:
            raise StudyError(f"There is no file of the slide {self.slide_id}.")
        return readers.open_slide(self.root / entry.path, entry.details.mpp)

    def _folder(self, column: str) -> Path:
        if column not in self.details:
            raise StudyError(f"{self.slide_id} has no {column}: see its status, and the settings.")
        try:
            return Store(self.root).verified(*self.details[column].split("/")[2:4])
        except NotReadyError as error:
            raise StudyError(f"{error} Do `run()`.") from error


@dataclass(frozen=True)
class FrozenModel:
    root: Path
    kind: str
    model_id: str

    def predict(self, embeddings: ArrayLike) -> NDArray[np.intp]:
        """The word or cluster, from 1, of each row of a slide's embeddings of the same stain."""
        return np.asarray(self._apply("predict", embeddings))

    def transform(self, embeddings: ArrayLike) -> NDArray[np.float32]:
        """The same rows in the space that the model clusters in."""
        return np.asarray(self._apply("transform", embeddings))

    def _apply(self, function: str, embeddings: ArrayLike) -> Any:
        apply = getattr(steps_of(Study.open(self.root)).assets.get(self.kind), function, None)
        if not apply:
            raise StudyError(f"{self.kind} does not cluster stored embeddings.")
        points = np.asarray(embeddings, np.float32)
        if points.ndim < 2 or not np.isfinite(points).all():
            raise StudyError("Give a row of finite features for each tile or glomerulus.")
        return apply(ModelShelf(self.root).load(self.kind, self.model_id), points)
