"""What the report is made from: the snapshot, and the slides' published results."""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import duckdb

from renal_assets.features import numbered, numbers_in
from renal_assets.imaging.pictures import word_colour
from renal_assets.imaging.readers import Pixels
from renal_assets.report.descriptions import Description
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.layout import CLUSTERED
from renal_assets.results.models import Model, ModelShelf
from renal_assets.results.query import rows_by_name
from renal_assets.study.folder import Study

Row = dict[str, Any]


class SlideResults(Protocol):
    digest: str | None
    fingerprints: dict[str, str]

    @property
    def receipts(self) -> Mapping[str, Any]: ...
    def result(self, asset: str) -> Path: ...


@dataclass(frozen=True)
class Published:
    """What the report needs besides the snapshot.

    Attributes:
        methods: By name, in the order in which to show them.
        tile: Gives a normalized tile, from its slide and index.
        view: Gives a slide's pyramid and its `origin`, as the viewer's script takes them.
    """

    slides: Mapping[str, SlideResults]
    methods: Mapping[str, Description]
    tile: Callable[[str, int], Pixels]
    view: Callable[[str], Row]


@dataclass(frozen=True)
class Feature:
    """One score of one stain. `parts` are the names of the words that it is about."""

    stain: str
    method: str
    feature: str
    model_id: str
    name: str | None
    artefact: bool
    description: Description = field(repr=False)
    parts: str | None = None

    @functools.cached_property
    def number(self) -> int | None:
        """Of a word or cluster."""
        return (
            next(iter(numbers_in(self.feature)), None) if self.description.cluster_title else None
        )

    @functools.cached_property
    def title(self) -> str:
        own = self.description
        plain = (
            f"{own.cluster_title} {self.number}" if self.number else own.feature_title(self.feature)
        )
        name = self.name or self.parts
        return plain + f": {name}" * bool(name) + " (artefact)" * bool(self.artefact)

    @functools.cached_property
    def colour(self) -> str:
        return "#" + bytes(word_colour(self.number) if self.number else (120, 120, 120)).hex()

    @functools.cached_property
    def key(self) -> str:
        return f"{slug(self.stain)}-{self.feature}"

    @functools.cached_property
    def href(self) -> str:
        return f"features/{self.key}.html"


def slug(stain: str) -> str:
    """A stain's name is letters and digits already, but for the ampersand of H&E."""
    return stain.replace("&", "")


def biopsy_href(row: Row) -> str:
    """No user's text goes into a file name."""
    return f"biopsies/{fingerprint(row['patient_id'], row['biopsy_id'])}.html"


def biopsy_label(row: Row) -> str:
    patient, biopsy = row["patient_id"], row["biopsy_id"]
    return str(biopsy if patient in (None, biopsy) else f"{patient}, biopsy {biopsy}")


def grouped(rows: Iterable[Row], *columns: str) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[columns[0]] if len(columns) == 1 else tuple(row[c] for c in columns)].append(row)
    return groups


class Sources:
    def __init__(
        self,
        study: Study,
        connection: duckdb.DuckDBPyConnection,
        published: Published,
        is_shared: bool = False,
    ) -> None:
        self.is_shared, self._asking = is_shared, threading.Lock()
        self.study, self.connection, self.results = study, connection, published.slides
        self.methods, self.tile, self.view = published.methods, published.tile, published.view
        self.slides = {row["slide_id"]: row for row in self.rows("FROM slides ORDER BY slide_id")}
        self.models = {(r["stain"], r["kind"]): r for r in self.rows("FROM models WHERE active")}
        self.features = {
            (r["stain"], r["feature"]): Feature(**r, description=self.methods[r["method"]])
            for r in sorted(self.rows("FROM features"), key=self.in_method_order)
        }
        for key, feature in self.features.items():
            words = (
                self.features.get((key[0], numbered("word", n - 1))) for n in numbers_in(key[1])
            )
            if not feature.number and any(names := [word and word.name for word in words]):
                self.features[key] = replace(
                    feature, parts=", ".join(n or "unnamed" for n in names)
                )
        self.stains = sorted({feature.stain for feature in self.features.values()})
        self.model = functools.cache(self._model)

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        with self._asking:
            return rows_by_name(self.connection, sql, *parameters)

    def in_method_order(self, row: Row) -> tuple[str, int]:
        return row["stain"], list(self.methods).index(row["method"])

    def clusters(self, stain: str, method: str) -> list[Feature]:
        """A method's words or clusters, in order."""
        own = [
            f for f in self.features.values() if (f.stain, f.method) == (stain, method) and f.number
        ]
        return sorted(own, key=lambda feature: feature.number or 0)

    def fitted(self, stain: str, method: str) -> list[str]:
        """The scored slides that a method's model was fitted on, or failing those, all."""
        kind, asset = CLUSTERED[method]
        scored = [
            s
            for s, row in self.slides.items()
            if row["stain"] == stain and asset in self.results[s].receipts
        ]
        return scored and self.model(stain, kind).fitted_among(
            {s: self.results[s].digest for s in scored}
        )

    def _model(self, stain: str, kind: str) -> Model:
        return ModelShelf(self.study.root).load(kind, self.models[stain, kind]["model_id"])
