"""Work out a study's state from the steps' declarations and what is published."""

import json
import time
from dataclasses import replace

from renal_assets.errors import NotReadyError, StudyError
from renal_assets.pipeline.catalog import steps_of
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.ledger import COHORT, read_ledger
from renal_assets.results.models import ModelCard, ModelSet, ModelShelf
from renal_assets.results.store import Store
from renal_assets.steps.declarations import (
    INVENTORY,
    NOTHING,
    Asset,
    ModelStep,
    SlideAsset,
    SlideStep,
)
from renal_assets.steps.inventory import Inventory, published_inventory
from renal_assets.steps.state import SlideState, StainState, StudyState
from renal_assets.study.defaults import Sections
from renal_assets.study.folder import Study
from renal_assets.study.settings import Settings, with_precision

SETTLED_SLIDES = 20
MAX_ATTEMPTS = 3
_KEEP_SECONDS = 60
_kept: list[tuple[object, float, StudyState | None]] = [(None, 0, None)]
_SET_OR_REFIT = "Set those, or fit new models with `renal refit --colour`."


def resolve_study(
    study: Study, inventory: Inventory | None = None, afresh: bool = False
) -> StudyState:
    """The whole study, as of `inventory` or the published one.

    The slides' part is kept for a minute, or until a slide, a model or a setting changes.
    """
    inventory = inventory or _published(study)
    weights = [step.settings(study) for step in steps_of(study).models]
    key = study, inventory, ModelShelf(study.root).sets(), Store(study.root).generation(), weights
    known, expiry, slides = _kept[0]
    if afresh or slides is None or known != key or time.monotonic() > expiry:
        slides = _resolve_slides(study, inventory, whole=True)
        _kept[0] = key, time.monotonic() + _KEEP_SECONDS, slides
    state = replace(slides)
    resolve_cohort(state)
    return state


def resolve_slide(study: Study, slide_id: str) -> SlideState:
    """One slide with its stain's models as they stand, without reading the other slides."""
    entry = _published(study).slides.get(slide_id)
    if entry is None:
        raise NotReadyError("This slide is no longer in the study.")
    alone = Inventory(slides={slide_id: entry}, notices=[])
    return _resolve_slides(study, alone, whole=False).slides[slide_id]


def resolve_cohort(state: StudyState) -> None:
    """Fill in the cohort steps, as far as their inputs are published."""
    reported = read_ledger(state.store, COHORT).reported
    state.fingerprints, state.receipts, state.due = {}, {}, []
    steps = steps_of(state.study).cohort
    names = {step.name for step in steps}
    undecided: set[str] = set()
    for step in steps:
        needs = [name for name in step.needs if name in names]
        if all(name in state.receipts for name in needs):
            upstream = [state.receipts[n].content or state.fingerprints[n] for n in needs]
            if step.volatile or step.name not in state.read:
                state.read[step.name] = fingerprint(step.reads(state))
            inputs = step.settings(state.study), state.read[step.name], upstream
            found = state.fingerprints[step.name] = fingerprint(step.name, step.version, inputs)
            if receipt := state.store.receipt(step.name, found):
                state.receipts[step.name] = receipt
        elif step.planned_late or undecided.intersection(needs):
            undecided.add(step.name)
            continue
        if (
            step.name not in state.receipts
            or reported.get(step.name) != state.fingerprints[step.name]
            or (step.swaps_snapshot and not state.store.database.exists())
            or (step.output and not (state.store.root / step.output).exists())
            or any(name in state.due for name in needs if step.swaps_snapshot or step.output)
        ):
            state.due.append(step.name)


def attempt_inputs(slide: SlideState, step: SlideStep) -> str:
    """What would have to change for a step that keeps breaking to be worth a new try."""
    recipes = [slide.stain.recipes.get(asset.name) for asset in step.assets]
    reads = [asset.reads(slide.entry) for asset in step.assets]
    return fingerprint(slide.entry.signature, recipes, reads)


def fit_inputs(stain: StainState, step: ModelStep, slides: list[SlideState]) -> str:
    """The fingerprint under which a fit that failed on these slides is recorded."""
    inputs = sorted([s.fingerprints[n] for n in step.needs if n in s.fingerprints] for s in slides)
    owners = sorted(fingerprint(s.digest, s.entry.details.patient_id) for s in slides)
    return fingerprint(stain.recipes[step.name], step.version, inputs, owners)


def require_scale(stain: str, models: ModelSet, settings: Settings, fix: str) -> None:
    """Pinned models are never refitted, so other settings would only make their scores wrong."""
    pinned = models.pinned.keys() - {"segmenter"}
    if pinned and (changes := differences(settings.scale(), models.pinned_scale)):
        raise StudyError(
            f"The {stain} models that `renal model` chose need other settings than study.toml "
            f"gives: {'; '.join(changes)}. {fix}"
        )


def differences(given: Sections, needed: Sections) -> list[str]:
    """The needed settings that are not the given ones, as study.toml would state them."""
    given, needed = with_precision(given), with_precision(needed)
    return [
        f"[{section}] {key} = {json.dumps(value)}"
        for section, values in needed.items()
        for key, value in values.items()
        if given.get(section, {}).get(key) != value
    ]


def _published(study: Study) -> Inventory:
    inventory = published_inventory(study)
    if inventory is None:
        raise NotReadyError(f"Materialize {INVENTORY} first.")
    return inventory


def _resolve_slides(study: Study, inventory: Inventory, whole: bool) -> StudyState:
    store, steps, sets = Store(study.root), steps_of(study), ModelShelf(study.root).sets()
    state = StudyState(study, store, inventory, sets, steps.unused(study, sets))
    by_stain: dict[str, list[SlideState]] = {}
    for slide_id, entry in inventory.slides.items():
        ledger = read_ledger(store, slide_id)
        digest = ledger.digest if ledger.signature == entry.signature else None
        stain = StainState()
        if not entry.details.is_set_aside:
            stain = state.stains.setdefault(entry.details.stain, stain)
        slide = SlideState(study, store, slide_id, entry, stain, ledger, digest)
        state.slides[slide_id] = slide
        if not entry.details.is_set_aside:
            by_stain.setdefault(entry.details.stain, []).append(slide)
    for name, slides in by_stain.items():
        require_scale(name, state.sets.of(name), study.settings, _SET_OR_REFIT)
        state.stains[name].is_format_1 = state.sets.of(name).segmenter_format() == 1
        for step in steps.stain:
            if isinstance(step, ModelStep):
                _resolve_model(state, name, step, slides, whole)
                continue
            for asset in step.assets:
                _add_recipe(study, state.stains[name], asset)
                for slide in slides:
                    if asset.name in state.unused:
                        slide.skipped.add(asset.name)
                    elif asset.checks:
                        _resolve_checks(slide, step, asset)
                    elif asset.applies(slide.entry) and not asset.is_lacking_in(slide):
                        _resolve_asset(slide, step, asset)
                    else:
                        _skip(slide, asset.name)
    return state


def _add_recipe(study: Study, stain: StainState, asset: Asset) -> None:
    needs = [name for name in asset.needs if name != INVENTORY]
    unfitted = {step.name for step in steps_of(study).models} - set(stain.models)
    if any(name in unfitted or name not in stain.recipes for name in needs):
        return
    own = asset.settings(study)
    upstream = [stain.models[n].model_id if n in stain.models else stain.recipes[n] for n in needs]
    stain.recipes[asset.name] = fingerprint(asset.name, own, upstream)
    inherited = {key: value for name in needs for key, value in stain.settings[name].items()}
    stain.settings[asset.name] = inherited | own


def _resolve_asset(slide: SlideState, step: SlideStep, asset: SlideAsset) -> None:
    name, stain = asset.name, slide.stain
    for need in asset.needs:
        if cause := slide.errors.get(need) or stain.failures.get(need):
            slide.errors[name] = cause
            return
    if slide.entry.waiting or name not in stain.recipes:
        slide.complete, slide.awaits_model = False, True
        return
    if slide.digest is not None:
        upstream = [slide.fingerprints.get(need) for need in asset.needs]
        inputs = [asset.version, slide.digest, asset.reads(slide.entry), upstream]
        inputs += [] if stain.is_format_1 else [asset.since_format_2(slide)]
        slide.fingerprints[name] = fingerprint(stain.recipes[name], *inputs)
    _look_up(slide, step, name, slide.noted)


def _skip(slide: SlideState, name: str) -> None:
    """Dagster is told so, once the models exist, or the partition would be missing for ever."""
    slide.skipped.add(name)
    reported = slide.ledger.reported.get(name)
    if (
        reported != NOTHING
        and (reported or name in slide.stain.recipes)
        and not slide.entry.waiting
    ):
        slide.due.append(name)
        slide.can_wait.add(name)


def _resolve_checks(slide: SlideState, step: SlideStep, asset: SlideAsset) -> None:
    if slide.entry.waiting:
        return
    if slide.digest is not None:
        upstream = [slide.fingerprints[need] for need in asset.needs if need in slide.receipts]
        inputs = slide.digest, upstream, slide.noted, slide.annotations_predate_scan
        checks = [check.name for check in asset.checks]
        slide.fingerprints[asset.name] = fingerprint(asset.name, asset.version, checks, inputs)
    slide.can_wait.add(asset.name)
    _look_up(slide, step, asset.name, slide.flags)


def _look_up(slide: SlideState, step: SlideStep, name: str, flags: list[str]) -> None:
    receipt, found = None, slide.fingerprints.get(name)
    is_reported = slide.ledger.reported.get(name) == found
    if found and slide.store.has(name, found):
        copy = slide.ledger.receipts.get(name) if is_reported else None
        receipt = copy or slide.store.receipt(name, found)
    if receipt is None:
        slide.complete = False
        attempts = slide.ledger.attempts.get(step.name)
        if (
            attempts
            and attempts.count >= MAX_ATTEMPTS
            and attempts.inputs == attempt_inputs(slide, step)
        ):
            slide.broken[name] = attempts
            slide.errors[name] = f"{attempts.error} It will be tried again."
        else:
            slide.due.append(name)
        return
    flags += receipt.flags
    if receipt.error:
        slide.errors[name] = receipt.error
    else:
        slide.receipts[name] = receipt
    if not is_reported:
        slide.due.append(name)


def _resolve_model(
    state: StudyState, stain_name: str, step: ModelStep, slides: list[SlideState], whole: bool
) -> None:
    stain, models = state.stains[stain_name], state.sets.of(stain_name)
    _add_recipe(state.study, stain, step)
    if step.name not in stain.recipes or step.name in state.unused:
        return
    needs = [name for name in step.needs if name != INVENTORY and name not in stain.models]
    hopeful = [
        s
        for s in slides
        if not step.is_lacking_in(s) and not any(name in s.errors for name in needs)
    ]
    finished = all(name in slide.receipts for slide in hopeful for name in needs)
    if hopeful and (not step.learns_from_slides or (finished and not state.inventory.waiting)):
        stain.usable[step.name] = hopeful
    pinned = models.pinned.get(step.name)
    if model_id := pinned or models.chosen.get(step.name, {}).get(stain.recipes[step.name]):
        ModelShelf(state.study.root).require(step.name, model_id)
        # Slides still on their way count, so that none is embedded for a model about to go.
        if pinned or not (whole and _is_outgrown(models.cards[model_id], hopeful)):
            stain.models[step.name] = models.cards[model_id]
            return
    if whole and step.name in stain.usable:
        failure = state.store.receipt(step.name, inputs := fit_inputs(stain, step, hopeful))
        if failure and failure.error:
            stain.refusals[step.name] = inputs
            (stain.absent if failure.empty else stain.failures)[step.name] = failure.error
        else:
            stain.due.append(step.name)


def _is_outgrown(card: ModelCard, slides: list[SlideState]) -> bool:
    has_grown = card.n_slides < SETTLED_SLIDES and len(slides) >= min(
        2 * card.n_slides, SETTLED_SLIDES
    )
    has_returned = card.awaited and any(fingerprint(s.slide_id) in card.awaited for s in slides)
    return card.provisional and bool(has_grown or has_returned)
