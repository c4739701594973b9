"""Frozen models, and each stain's pointer to the set in use."""

import datetime as dt
import functools
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from renal_assets.errors import StudyError
from renal_assets.results.files import lock_at, read_record, write_atomically, write_record
from renal_assets.results.fingerprints import bytes_digest, file_digest, fingerprint
from renal_assets.study.defaults import EDITION

FORMAT = 2
"""Of models/ and results/. Raised, with a migration, when an earlier one would be misread."""
_RESTORE = (
    "Restore models/ from a backup. Or run `renal refit --colour`, which fits new models "
    "and so changes the scores."
)


@dataclass(frozen=True)
class Model:
    """What a fit learned. `facts` are JSON values, among them the hashes of its `slides`.

    `links` go to its card, not into its file: the same fit has the same id whatever came before.
    """

    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    links: list["Link"] = field(default_factory=list)

    def fitted_among(self, digests: Mapping[str, str | None]) -> list[str]:
        """Of slides by id, those that it was fitted on; or all, if none of those is left."""
        used = set(self.facts["slides"])
        return [slide_id for slide_id, digest in digests.items() if digest in used] or list(digests)


class _Stamp(BaseModel):
    format: int


class Link(BaseModel):
    """A cluster of the model before, and one of this model that shares its images."""

    previous_model_id: str
    previous_feature: str
    feature: str
    share_of_previous: float
    share_of_new: float
    matched: bool


class ModelCard(BaseModel):
    """One version of one kind of model. `names` came with it, if it was imported.

    `awaited` marks the slides that it lacks only for an error that may pass.
    """

    model_id: str
    kind: str
    n_slides: int
    provisional: bool
    k: int | None
    metrics: dict[str, int | float | str]
    settings: dict[str, Any]
    fitted_at: str
    software: str
    links: list[Link] = Field(default_factory=list)
    imported: bool = False
    awaited: list[str] = Field(default_factory=list)
    format: int = 1
    names: dict[str, dict[str, Any]] = Field(default_factory=dict)


class Version(BaseModel):
    """A whole set of models by kind, with the settings that its scores depend on."""

    models: dict[str, str]
    scale: dict[str, dict[str, Any]]
    since: str


class ModelSet(BaseModel):
    """One stain's models.

    Attributes:
        active: By kind, the ids that the tables show.
        chosen: By kind and then recipe (its settings and upstream models), the id to work with.
        pinned: By kind, ids that `renal model` chose. They stand whatever the recipe.
        pinned_scale: The settings that those need.
        cards: Every model, by id.
        versions: Every set that has been active or imported, by an id of its own.
    """

    active: dict[str, str] = Field(default_factory=dict)
    chosen: dict[str, dict[str, str]] = Field(default_factory=dict)
    pinned: dict[str, str] = Field(default_factory=dict, alias="held")
    pinned_scale: dict[str, dict[str, Any]] = Field(default_factory=dict, alias="held_scale")
    cards: dict[str, ModelCard] = Field(default_factory=dict)
    versions: dict[str, Version] = Field(default_factory=dict)

    def segmenter_format(self) -> int:
        """That of the segmenter in use, or of the one that would be pinned."""
        ids = [self.pinned.get("segmenter"), *self.chosen.get("segmenter", {}).values()]
        return next((self.cards[model_id].format for model_id in ids if model_id), FORMAT)

    def remember(self, models: dict[str, str], scale: dict[str, dict[str, Any]]) -> str:
        """Add a set to the versions, unless it is there, and give its id."""
        set_id = set_id_of(models, scale)
        self.versions.setdefault(set_id, Version(models=models, scale=scale, since=utc_now()))
        return set_id


class ModelSets(BaseModel):
    """Every stain's models.

    Attributes:
        defaults: They stand in for what study.toml leaves out: the settings of the pinned models.
        edition: Of the defaults for all other settings.
        methods: Those that there were at the first fit, so that a later one stays off.
    """

    format: int = FORMAT
    stains: dict[str, ModelSet] = Field(default_factory=dict)
    defaults: dict[str, dict[str, Any]] = Field(default_factory=dict)
    edition: int = 1
    methods: list[str] = ["words", "spatial", "glomeruli", "patches", "morphometry"]

    def of(self, stain: str) -> ModelSet:
        return self.stains.setdefault(stain, ModelSet())


def set_id_of(models: dict[str, str], scale: dict[str, dict[str, Any]]) -> str:
    return fingerprint(models, scale)[:12]


def utc_now() -> str:
    return dt.datetime.now(dt.UTC).strftime("%Y-%m-%d %H:%M:%S")


def model_bytes(model: Model) -> bytes:
    arrays = {name: np.ascontiguousarray(array) for name, array in model.arrays.items()}
    return safetensors.numpy.save(arrays, {"facts": json.dumps(model.facts, sort_keys=True)})


@functools.lru_cache(maxsize=16)
def _cached_model(path: Path) -> Model:
    return read_model(path)


def read_model(path: Path) -> Model:
    with safetensors.safe_open(path, "numpy") as stored:
        return Model(safetensors.numpy.load_file(path), json.loads(stored.metadata()["facts"]))


class ModelShelf:
    """A study's models/ folder."""

    def __init__(self, study_root: Path) -> None:
        self.root = study_root / "models"
        self._index = self.root / "sets.json"
        self._witness = study_root / "results" / "format.json"

    def require_format(self) -> None:
        for path in (self._index, self._witness):
            if (stated := read_record(path, _Stamp)) and stated.format > FORMAT:
                raise StudyError(
                    f"{path.parent.name}/ has format {stated.format}, and this release reads up to "
                    f"{FORMAT}. Nothing was changed. Upgrade renal-assets."
                )

    def sets(self) -> ModelSets:
        self.require_format()
        try:
            return ModelSets.model_validate_json(self._index.read_bytes())
        except (FileNotFoundError, ValidationError) as error:
            if self._index.exists() or self._witness.exists() or any(self.root.glob("*/*")):
                raise StudyError(f"models/sets.json is missing or damaged. {_RESTORE}") from error
            return ModelSets(methods=[], edition=EDITION)

    @contextmanager
    def editing(self, start_over: bool = False) -> Iterator[ModelSets]:
        """Change the sets in one step. `start_over` accepts that the old ones may be lost."""
        self.require_format()
        with lock_at(self.root / ".lock"):
            try:
                sets = self.sets()
            except StudyError:
                if not start_over:
                    raise
                if self._index.exists():
                    self._index.replace(self.root / "sets.damaged.json")
                sets = ModelSets(methods=[], edition=EDITION)
            yield sets
            sets.format = FORMAT
            text = sets.model_dump_json(indent=1, by_alias=True)
            write_atomically(self._index, text.encode(), durable=True)
            write_record(self._witness, _Stamp(format=FORMAT))

    def save(self, kind: str, data: bytes) -> str:
        """Store a model under the hash of its bytes, which is its id."""
        with self.editing():  # the index comes first: a model without one reads as a loss
            model_id = bytes_digest(data)
        write_atomically(self._path(kind, model_id), data, durable=True)
        return model_id

    def require(self, kind: str, model_id: str) -> Path:
        path = self._path(kind, model_id)
        if not path.exists():
            raise StudyError(f"models/{kind}/{path.name} is missing. {_RESTORE}")
        return path

    def load(self, kind: str, model_id: str) -> Model:
        path = self.require(kind, model_id)
        if file_digest(path) != model_id:
            raise StudyError(f"models/{kind}/{path.name} is damaged. {_RESTORE}")
        return _cached_model(path)

    def _path(self, kind: str, model_id: str) -> Path:
        return self.root / kind / f"{model_id}.safetensors"
