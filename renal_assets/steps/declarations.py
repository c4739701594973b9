"""The forms in which a step is declared. The planner, Dagster and the snapshot all read them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table
from renal_assets.steps.checks import Check
from renal_assets.steps.entries import Entry
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    from renal_assets.results.snapshot import Snapshot
    from renal_assets.statistics.intervals import Estimate

INVENTORY = "slide_inventory"
NOTHING = "nothing"
"""In place of a fingerprint: there is nothing to make the asset from."""
REFERENCE_COHORT = "reference_cohort"
"""A kind of model that no step fits: the outcome models and quantiles of an imported file."""
Pooled = tuple[dict[str, "Estimate"], int]


def _nothing(_: object) -> dict[str, Any]:
    return {}


@dataclass(frozen=True)
class Scoring:
    """How the results of one biopsy's slides pool into scores by feature, and their count.

    Attributes:
        pool: Is also given the features to leave out, such as those marked as artefacts.
        withheld: Gives the features that these slides cannot have, for a study-wide reason.
        prefix: Of the features that are its model's clusters. Its record is then `ClusterSums`.
        stems: What its other features start with.
    """

    method: str
    model: str
    pool: Callable[[Sequence[SlideState], Collection[str]], Pooled]
    from_glomeruli: bool = False
    prefix: str | None = None
    stems: tuple[str, ...] = ()
    withheld: Callable[[StudyState], Callable[[Sequence[SlideState]], list[str]]] | None = None


@dataclass(frozen=True, kw_only=True)
class Asset:
    """Something that a step makes.

    Attributes:
        needs: The assets that it is made from.
        optional: Those of `needs` that it can do without, where a slide or the catalog has none.
        settings: The settings that it uses, beyond those of its `needs`.
        version: Raised when the same inputs would give another result. Models never follow it.
        tables: The Parquet tables in its folder, which go into the snapshot. Where two assets
            of a slide have one table, the later one's stands.
    """

    name: str
    description: str
    group: str
    needs: tuple[str, ...]
    optional: tuple[str, ...] = ()
    settings: Callable[[Study], dict[str, Any]] = _nothing
    version: int = 1
    tables: tuple[Table, ...] = ()

    def is_lacking_in(self, slide: SlideState) -> bool:
        """Whether the slide has nothing to make it from."""
        return any(slide.lacks(name) for name in self.needs if name not in self.optional)


@dataclass(frozen=True, kw_only=True)
class SlideAsset(Asset):
    """An asset with a partition per slide.

    Attributes:
        reads: What it takes from the inventory.
        since_format_2: What else its result depends on, unless the segmenter is of format 1.
        applies: Whether a slide of this sort has it.
        exports: For files in its folder, the folder of results/ that gets a copy under the
            slide's name.
        stores: By column of the table slides, the Zarr arrays in its folder.
        checks: With these it is a leaf, made of whichever of its `needs` the slide has.
    """

    reads: Callable[[Entry], object] = _nothing
    since_format_2: Callable[[SlideState], object] = _nothing
    applies: Callable[[Entry], bool] = lambda _entry: True
    exports: Mapping[str, str] = field(default_factory=dict)
    stores: Mapping[str, str] = field(default_factory=dict)
    checks: tuple[Check[SlideState], ...] = ()
    scoring: Scoring | None = None

    def made_by(self, run: "SlideRun", uses_accelerator: bool = False) -> "SlideStep":
        return SlideStep((self,), run, uses_accelerator)


Fit = Callable[[Study, Sequence[SlideState], Path], Model]
SlideRun = Callable[[SlideState, Mapping[str, Path]], dict[str, Receipt]]


@dataclass(frozen=True)
class SlideStep:
    """Makes one or more of a slide's assets in one go.

    `run` fills the folder given for each asset that is wanted, and returns their receipts.
    """

    assets: tuple[SlideAsset, ...]
    run: SlideRun
    uses_accelerator: bool = False

    @property
    def name(self) -> str:
        return "_and_".join(asset.name for asset in self.assets)


@dataclass(frozen=True, kw_only=True)
class ModelStep(Asset):
    """A frozen model, one version per stain.

    Attributes:
        fit: Gives the model from the stain's usable slides, and may draw pictures in the folder.
        train: Like `fit`, for a model to replace that one. It is run only when asked for.
        predict: Gives the cluster, from 1, of each of some stored embeddings.
        transform: Gives their places in the space that the model clusters in.
        learns_from_slides: False for a model that only pins something made elsewhere.
        shapes_embeddings: A plain `renal refit` keeps such a model.
    """

    fit: Fit
    train: Fit | None = None
    predict: Callable[[Model, NDArray[np.float32]], NDArray[np.intp]] | None = None
    transform: Callable[[Model, NDArray[np.float32]], NDArray[np.float32]] | None = None
    learns_from_slides: bool = True
    shapes_embeddings: bool = False


@dataclass(frozen=True, kw_only=True)
class CohortStep(Asset):
    """An asset of the whole study.

    Attributes:
        reads: All that it takes from the study's state, beyond the cohort steps that it needs.
        volatile: `reads` looks beyond the slides and models, so its answer cannot be kept.
        views: Each adds views of its tables to a snapshot.
        swaps_snapshot: Whether the snapshot is rebuilt when it has run.
        output: A file that it keeps in results/, outside its own folder. It is then run whenever
            it is due, even for inputs that it has seen before.
        planned_late: Planned only once its inputs are published, as they often turn out the same.
        runs_last: It is slow, and lets every step that does not need it go first.
    """

    run: Callable[[StudyState, Path], Receipt]
    reads: Callable[[StudyState], object] = _nothing
    volatile: bool = False
    views: tuple[Callable[["Snapshot"], None], ...] = field(default=())
    checks: tuple[Check[StudyState], ...] = ()
    swaps_snapshot: bool = False
    output: str | None = None
    planned_late: bool = False
    runs_last: bool = False


Step = SlideStep | ModelStep | CohortStep
