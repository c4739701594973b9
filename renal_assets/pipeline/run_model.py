"""Fit the frozen models that are due, and ask for new ones."""

import logging
import shutil
from collections.abc import Collection
from dataclasses import replace

from renal_assets.errors import BadInputError, NothingToFitError, NotReadyError, StudyError
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.resolve import SETTLED_SLIDES, fit_inputs, resolve_study
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.models import (
    FORMAT,
    ModelCard,
    ModelSet,
    ModelShelf,
    model_bytes,
    utc_now,
)
from renal_assets.results.software import software
from renal_assets.results.store import Receipt, Store
from renal_assets.steps.declarations import REFERENCE_COHORT, Fit, ModelStep
from renal_assets.steps.inventory import Inventory
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.study.defaults import EDITION
from renal_assets.study.folder import Study

_LOG = logging.getLogger(__name__)


def run_model_step(study: Study, step: ModelStep) -> StudyState:
    """Fit `step` for each stain where it is due. A model that stands is left alone."""
    with Store(study.root).lock("fit"):
        state = resolve_study(study)
        for name, stain in state.stains.items():
            if step.name in stain.due:
                try:
                    _adopt(state, step, {name: _fit(state, name, step, stain.usable[step.name])})
                except BadInputError as error:
                    refusal = Receipt(error=str(error), empty=isinstance(error, NothingToFitError))
                    inputs = fit_inputs(stain, step, stain.usable[step.name])
                    with state.store.draft() as folder:
                        state.store.publish(folder, step.name, inputs, refusal)
                    state.store.note_change()
        return resolve_study(study)


def request_refit(
    study: Study, inventory: Inventory, kinds: Collection[str], start_over: bool = False
) -> None:
    """Make these kinds of model due again. The tables keep the old ones until all is rescored."""
    with (shelf := ModelShelf(study.root)).editing(start_over) as sets:
        if start_over:
            sets.edition = EDITION
        for stain in inventory.stains:
            lost = _lost(shelf, sets.of(stain), kinds, start_over)
            for kind in (*kinds, *lost):
                sets.of(stain).chosen.pop(kind, None)
                sets.of(stain).pinned.pop(kind, None)
            sets.of(stain).pinned.pop(REFERENCE_COHORT, None)


def _lost(shelf: ModelShelf, models: ModelSet, going: Collection[str], accepted: bool) -> list[str]:
    """The other kinds whose file is missing or damaged. Unless `accepted`, that stops the refit."""
    lost = []
    for kind, model_id in (models.active | models.pinned).items():
        try:
            if kind not in (*going, REFERENCE_COHORT):
                shelf.load(kind, model_id)
        except StudyError:
            if not accepted:
                raise
            lost.append(kind)
    return lost


def refit_model(study: Study, step: ModelStep) -> None:
    """Fit or train `step` anew. The old models stand until every stain has its new one."""
    with Store(study.root).lock("fit"):
        state, cards, refusals = resolve_study(study), {}, []
        for name, stain in state.stains.items():
            own, slides = state.slides_of(name), stain.usable.get(step.name, [])
            if step.train:
                slides = [slide for slide in own if "slide_scan" in slide.receipts]
                is_early = any(s.entry.waiting or "slide_scan" in s.due for s in own)
            else:
                is_early = not slides and any(slide.status == "pending" for slide in own)
            if is_early:
                raise NotReadyError("A refit waits until every slide is ready for it.")
            try:
                if slides:
                    cards[name] = _fit(state, name, step, slides, step.train)
            except BadInputError as error:
                refusals.append(f"{name}: {error}")
        if not cards:
            raise StudyError("\n".join(refusals) or f"No slide has anything to fit {step.name} on.")
        for refusal in refusals:
            _LOG.warning(refusal)
        _adopt(state, step, cards)
        if step.train:
            shutil.rmtree(state.store.root / "checkpoints", ignore_errors=True)


def _fit(
    state: StudyState,
    stain_name: str,
    step: ModelStep,
    slides: list[SlideState],
    fit: Fit | None = None,
) -> ModelCard:
    stain, store, shelf = state.stains[stain_name], state.store, ModelShelf(state.study.root)
    # By content, so that names and the order of arrival play no part in the fit.
    slides = sorted(slides, key=lambda slide: slide.digest or "")
    used = [slide.digest for slide in slides] if step.learns_from_slides else []
    with store.draft() as folder:
        model = (fit or step.fit)(state.study, slides, folder)
        settings = stain.settings[step.name] | model.facts.get("training", {})
        model = replace(model, facts={"slides": used} | model.facts | {"settings": settings})
        model_id = shelf.save(step.name, model_bytes(model))
        store.publish(folder, step.name, model_id, Receipt())
    unread = [s for s in state.slides_of(stain_name) if s.broken and s.digest not in used]
    awaited = [fingerprint(s.slide_id) for s in unread] if used and not fit else []
    return ModelCard(
        model_id=model_id,
        kind=step.name,
        n_slides=len(model.facts["slides"]),
        provisional=step.learns_from_slides and (len(used) < SETTLED_SLIDES or bool(awaited)),
        awaited=awaited,
        k=model.facts.get("k"),
        metrics=model.facts.get("metrics", {}),
        settings=settings,
        software=software(),
        fitted_at=utc_now(),
        links=model.links,
        format=FORMAT,
    )


def _adopt(state: StudyState, step: ModelStep, cards: dict[str, ModelCard]) -> None:
    """A pinned model that follows this one would be on another scale now, so it is released."""
    steps = steps_of(state.study)
    later = [
        s.name for s in steps.models if not step.train and step.name in steps.upstream([s.name])
    ]
    with ModelShelf(state.study.root).editing() as sets:
        sets.methods = sets.methods or steps.scoring_methods
        for name, card in cards.items():
            (models := sets.of(name)).cards.setdefault(card.model_id, card)
            if (replaced := models.pinned.pop(step.name, None)) and replaced != card.model_id:
                for kind in (REFERENCE_COHORT, *later):
                    models.pinned.pop(kind, None)
            recipe = state.stains[name].recipes[step.name]
            models.chosen.setdefault(step.name, {})[recipe] = card.model_id
