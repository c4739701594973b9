"""Where a study stands: each result's fingerprint, and whether it is published."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.ledger import Attempts, Ledger
from renal_assets.results.models import Model, ModelCard, ModelSets, ModelShelf
from renal_assets.results.store import Receipt, Store
from renal_assets.steps.entries import Entry
from renal_assets.steps.inventory import Inventory
from renal_assets.study.folder import Study

Status = Literal["ok", "failed", "excluded", "pending"]


class SlideFile(NamedTuple):
    """All that it takes to open a slide, in any process. `mpp` overrides the file's."""

    path: Path
    mpp: float | None
    signature: str


@dataclass
class StainState:
    """The models of one stain, by kind.

    Attributes:
        models: Those to work with now.
        recipes: For each asset whose models are known, a digest of its settings and models.
        settings: For the same assets, those settings in full.
        usable: For each model whose slides are all ready, those.
        due: The models to fit now.
        failures: Why a model cannot be fitted on today's slides.
        absent: Why today's slides hold too little for a model, which fails none of them.
        refusals: The fingerprint under which each failure or absence is recorded.
        is_format_1: Whether its segmenter is, in which case it keeps that format's methods.
    """

    models: dict[str, ModelCard] = field(default_factory=dict)
    recipes: dict[str, str] = field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    usable: dict[str, list["SlideState"]] = field(default_factory=dict)
    due: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)
    is_format_1: bool = False

    def model_ids(self) -> dict[str, str]:
        return {kind: card.model_id for kind, card in self.models.items()}


@dataclass
class SlideState:
    """One slide, by asset.

    Attributes:
        digest: The hash of its content, once `slide_scan` has taken it.
        receipts: Its published results, failures aside.
        errors: What failed, and why. An asset made from a failed one has that one's cause.
        skipped: What this slide does not have, since there is nothing to make it from.
        flags: Those of the checks that it fails.
        noted: Flags that other results carry, which stand where a check finds no value.
        due: What can be materialized now.
        can_wait: What of that is best left for the slide's last run, while it `awaits_model`.
        broken: The steps that have broken too often for any cause other than bad input.
    """

    study: Study
    store: Store
    slide_id: str
    entry: Entry
    stain: StainState
    ledger: Ledger
    digest: str | None
    fingerprints: dict[str, str] = field(default_factory=dict)
    receipts: dict[str, Receipt] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    flags: list[str] = field(default_factory=list)
    noted: list[str] = field(default_factory=list)
    due: list[str] = field(default_factory=list)
    can_wait: set[str] = field(default_factory=set)
    awaits_model: bool = False
    broken: dict[str, Attempts] = field(default_factory=dict)
    complete: bool = True

    @property
    def file(self) -> SlideFile:
        entry = self.entry
        return SlideFile(self.study.root / entry.path, entry.details.mpp, entry.signature)

    @property
    def annotations_predate_scan(self) -> bool:
        drawn_on = self.entry.annotation and self.ledger.drawn_on.get(self.entry.annotation.version)
        return bool(self.digest and drawn_on and drawn_on != self.digest)

    @property
    def error(self) -> str | None:
        return next(iter(self.errors.values()), None)

    @property
    def status(self) -> Status:
        if self.entry.details.is_set_aside:
            return "excluded" if self.entry.details.exclude else "pending"
        if self.errors:
            return "failed"
        return "ok" if self.complete and not self.entry.waiting else "pending"

    def lacks(self, asset: str) -> bool:
        """Whether `asset` is known to give later steps nothing to work on."""
        empty = asset in self.receipts and self.receipts[asset].empty
        return empty or asset in self.skipped or asset in self.stain.absent

    def result(self, asset: str) -> Path:
        """The folder of a published result."""
        return self.store.verified(asset, self.fingerprints[asset])

    def model_file(self, kind: str) -> Path:
        return ModelShelf(self.study.root).require(kind, self.stain.models[kind].model_id)

    def model(self, kind: str) -> Model:
        return ModelShelf(self.study.root).load(kind, self.stain.models[kind].model_id)


@dataclass
class StudyState:
    """The slides and stains, and the same by-asset fields for the cohort steps.

    `read` holds a digest of what each of those reads from the slides. `unused` are the assets of
    methods that are switched off.
    """

    study: Study
    store: Store
    inventory: Inventory
    sets: ModelSets
    unused: set[str]
    slides: dict[str, SlideState] = field(default_factory=dict)
    stains: dict[str, StainState] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    receipts: dict[str, Receipt] = field(default_factory=dict)
    due: list[str] = field(default_factory=list)
    read: dict[str, str] = field(default_factory=dict)

    def result(self, asset: str) -> Path:
        return self.store.verified(asset, self.fingerprints[asset])

    def slides_of(self, stain: str) -> list[SlideState]:
        return [slide for slide in self.slides.values() if slide.stain is self.stains[stain]]

    def disputed(self) -> set[str]:
        """The slides whose content is filed under more than one patient."""
        owners: dict[str, dict[str, str]] = {}
        for name, slide in self.slides.items():
            patient = slide.entry.details.patient_id
            if slide.digest and patient and "slide_scan" in slide.receipts:
                owners.setdefault(slide.digest, {})[name] = patient
        return {name for own in owners.values() if len({*own.values()}) > 1 for name in own}

    def models_of_kind(self, kind: str) -> dict[str, ModelCard]:
        return {name: own.models[kind] for name, own in self.stains.items() if kind in own.models}

    def version_of(self, kind: str) -> str:
        return fingerprint({s: card.model_id for s, card in self.models_of_kind(kind).items()})

    def why_tables_wait(self) -> str | None:
        """Set while a scored slide's files are changing, or a stain is between two models."""
        for slide in self.slides.values():
            if slide.entry.waiting and slide.ledger.reported:
                return f"The tables wait until the files of {slide.slide_id} have settled."
        for name, stain in self.stains.items():
            active = self.sets.of(name).active
            if active.items() <= stain.model_ids().items():
                continue
            for kind, cause in stain.failures.items():
                return f"The tables keep the earlier {name} models, as {kind} failed: {cause}"
            if any(slide.status == "pending" for slide in self.slides_of(name)):
                return f"The tables keep the earlier {name} models until every slide is rescored."
        return None
