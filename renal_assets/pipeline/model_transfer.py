"""Export a study's models, import another's, and go back to an earlier set."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from renal_assets.deferred import deferred
from renal_assets.errors import StudyError
from renal_assets.methods.common.cluster_names import names_of
from renal_assets.methods.common.encoder_settings import glomerulus_encoder
from renal_assets.methods.scores.outputs import SCORES
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.planner import settled_study
from renal_assets.pipeline.resolve import differences, require_scale
from renal_assets.results.fingerprints import bytes_digest
from renal_assets.results.model_file import CarriedSet, ModelFile, read_model_file
from renal_assets.results.models import (
    ModelCard,
    ModelSets,
    ModelShelf,
    model_bytes,
    read_model,
    utc_now,
)
from renal_assets.results.software import software
from renal_assets.results.store import Store
from renal_assets.steps.declarations import REFERENCE_COHORT
from renal_assets.steps.inventory import take_inventory
from renal_assets.steps.state import StudyState
from renal_assets.study.defaults import Sections
from renal_assets.study.discovery import find_files
from renal_assets.study.folder import Study
from renal_assets.study.settings import Settings, load_settings, with_precision
from renal_assets.study.stains import stain_name

if TYPE_CHECKING:
    from renal_assets.methods.clinical import reference_cohort
    from renal_assets.methods.common import encoders
else:
    [reference_cohort] = deferred("renal_assets.methods.clinical", "reference_cohort")
    [encoders] = deferred("renal_assets.methods.common", "encoders")


def export_models(study: Study, path: Path) -> ModelFile:
    """Write the models that the tables show. An existing file is kept."""
    if path.exists():
        raise StudyError(f"{path} exists. Give the export a new name.")
    with Store(study.root).lock("run"):
        state = settled_study(study)
        file = ModelFile({}, {})
        for stain in state.stains:
            _add_stain(file, state, stain)
    if not file.stains:
        raise StudyError("The study has no scores yet, so there is nothing to export.")
    file.write(path)
    return file


def _add_stain(file: ModelFile, state: StudyState, stain: str) -> None:
    scores, shelf = (
        SCORES.read(state.result("patient_scores")).to_pandas(),
        ModelShelf(state.study.root),
    )
    if not (scores["stain"] == stain).any():
        return
    cards = {}
    for kind, card in state.stains[stain].models.items():
        shelf.load(kind, card.model_id)
        file.data[card.model_id] = shelf.require(kind, card.model_id).read_bytes()
        names = {f: name.model_dump() for f, name in names_of(state, stain, card.model_id).items()}
        cards[kind] = card.model_copy(update={"names": names, "links": [], "awaited": []})
    reference = reference_cohort.make_reference(state, stain, scores[scores["stain"] == stain])
    model_id = bytes_digest(data := model_bytes(reference))
    file.data[model_id] = data
    cards[REFERENCE_COHORT] = ModelCard(
        model_id=model_id,
        kind=REFERENCE_COHORT,
        n_slides=len(reference.facts["slides"]),
        provisional=False,
        k=None,
        metrics={f"patients for {o['name']}": o["n"] for o in reference.facts["outcomes"]},
        settings={},
        fitted_at=utc_now(),
        software=software(),
    )
    file.stains[stain] = CarriedSet(cards=cards, scale=state.study.settings.scale())


def import_models(study: Study, path: Path, stain: str | None) -> dict[str, bool]:
    """Pin the file's models. Gives the study's stains, and whether those now score each.

    Args:
        stain: The study's name for the file's only stain.
    """
    try:
        find_files(study.root)
    except StudyError:  # with no slides yet, it takes the models of every stain
        stains = set()
    else:
        stains = take_inventory(study).stains
    file, shelf = read_model_file(path), ModelShelf(study.root)
    sets = file.stains
    if stain and len(sets) > 1:
        raise StudyError(f"--stain needs a file of one stain, and this has {', '.join(sets)}.")
    if stain:
        sets = {stain_name(stain): carried for carried in sets.values()}
    if stains and not (sets := {name: own for name, own in sets.items() if name in stains}):
        raise StudyError(
            f"The file has models for {', '.join(file.stains)}, and the study's slides are "
            f"{', '.join(sorted(stains))}. Fill in the stain column of slides.csv, or if they are "
            "the same stain, name the study's with --stain."
        )
    known = {REFERENCE_COHORT, *(step.name for step in steps_of(study).models)}
    if unknown := {kind for own in sets.values() for kind in own.cards} - known:
        raise StudyError(f"This release has no {', '.join(sorted(unknown))}. Upgrade renal-assets.")
    with Store(study.root).lock("run"), Store(study.root).lock("fit"):
        trial = shelf.sets()
        settings = _adopt(study, trial, sets)
        for carried in sets.values():
            _require_encoders(replace(study, settings=settings), carried, file)
        for card in (card for carried in sets.values() for card in carried.cards.values()):
            shelf.save(card.kind, file.data[card.model_id])
        with shelf.editing() as final:
            _adopt(study, final, sets)
    return {name: name in sets for name in sorted(stains)}


def use_models(study: Study, typed: str) -> list[str]:
    """Pin the set with this id, or the latest with this model. Gives the stains concerned."""
    shelf, typed = ModelShelf(study.root), typed.strip().lower()
    with Store(study.root).lock("run"), Store(study.root).lock("fit"), shelf.editing() as sets:
        found, ids = {}, set[str]()
        for stain, models in sets.stains.items():
            for set_id, version in models.versions.items():
                if hits := {i for i in (set_id, *version.models.values()) if i.startswith(typed)}:
                    found[stain], ids = version, ids | hits
        if len(ids) != 1:
            many = "More than one set or model starts" if ids else "No set or model starts"
            raise StudyError(f"{many} with {typed}. `renal model list` shows the ids.")
        for stain, version in found.items():
            for kind, model_id in version.models.items():
                shelf.load(kind, model_id)
            sets.of(stain).pinned, sets.of(stain).pinned_scale = dict(version.models), version.scale
        _settle(study, sets, found)
    return list(found)


def _adopt(study: Study, sets: ModelSets, carried: dict[str, CarriedSet]) -> Settings:
    sets.methods = sets.methods or steps_of(study).scoring_methods
    for stain, own in carried.items():
        models = sets.of(stain)
        for card in own.cards.values():
            arrived = card.model_copy(update={"provisional": False, "imported": True})
            models.cards.setdefault(card.model_id, arrived).names = card.names
        models.pinned = {kind: card.model_id for kind, card in own.cards.items()}
        models.pinned_scale = own.scale
        models.remember(models.pinned, own.scale)
    return _settle(study, sets, carried)


def _settle(study: Study, sets: ModelSets, changed: Collection[str]) -> Settings:
    """The settings from now on, provided that they suit every stain."""
    own, needed = (
        load_settings(study.root / "study.toml", edition=sets.edition).scale(),
        sets.of(next(iter(changed))).pinned_scale,
    )
    own, needed = with_precision(own), with_precision(needed)
    sets.defaults = {
        section: {k: v for k, v in needed.get(section, {}).items() if values.get(k) != v}
        for section, values in own.items()
    }
    settings = load_settings(study.root / "study.toml", sets.defaults, sets.edition)
    for stain, models in sets.stains.items():
        require_scale(stain, models, settings, "Change study.toml, and give the command again.")
        others: Sections = study.settings.scale() if models.active and stain not in changed else {}
        if changes := differences(settings.scale(), others):
            raise StudyError(
                f"The study's {stain} models need {'; '.join(changes)}, and these do not. "
                "Give the two stains a study each."
            )
    return settings


def _require_encoders(study: Study, carried: CarriedSet, file: ModelFile) -> None:
    named = {
        "tile_encoder": study.settings.encoder,
        "glomerulus_encoder": glomerulus_encoder(study),
    }
    for kind in named.keys() & carried.cards.keys():
        with Store(study.root).draft() as folder:
            (folder / kind).write_bytes(file.data[carried.cards[kind].model_id])
            pinned, encoder = read_model(folder / kind).facts["checksum"], named[kind]
        if encoders.pin_encoder(study, encoder, None).facts["checksum"] != pinned:
            raise StudyError(
                f"The models were fitted with other weights of {encoder.name} than this study has. "
                "Get that lab's file, and name it as weights in study.toml."
            )
