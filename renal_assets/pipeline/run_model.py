"""Fit the frozen models that are due, and ask for new ones."""

import logging
import shutil
from collections.abc import Collection
from dataclasses import replace

from renal_assets.errors import BadInputError, NothingToFitError, NotReadyError, StudyError
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.resolve import SETTLED_SLIDES, fit_inputs, resolve_study
from renal_assets.results.models import FORMAT, ModelCard, ModelShelf, model_bytes, utc_now
from renal_assets.results.software import software
from renal_assets.results.store import Receipt, Store
from renal_assets.steps.declarations import REFERENCE_COHORT, ModelStep
from renal_assets.steps.inventory import Inventory
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.study.folder import Study

_LOG = logging.getLogger(__name__)


def run_model_step(study: Study, step: ModelStep) -> StudyState:
    """Fit `step` for each stain where it is due. A model that stands is left alone."""
    with Store(study.root).lock("fit"):
        state = resolve_study(study)
        for name, stain in state.stains.items():
            if step.name in stain.due:
                try:
                    _fit(state, name, step, stain.due[step.name])
                except BadInputError as error:
                    refusal = Receipt(error=str(error), empty=isinstance(error, NothingToFitError))
                    inputs = fit_inputs(stain, step, stain.due[step.name])
                    with state.store.draft() as folder:
                        state.store.publish(folder, step.name, inputs, refusal)
                    state.store.note_change()
        return resolve_study(study)


def request_refit(
    study: Study, inventory: Inventory, kinds: Collection[str], start_over: bool = False
) -> None:
    """Make these kinds of model due again. The tables keep the old ones until all is rescored."""
    with ModelShelf(study.root).editing(start_over) as sets:
        for stain in inventory.stains:
            for kind in kinds:
                sets.of(stain).chosen.pop(kind, None)
                sets.of(stain).pinned.pop(kind, None)
            sets.of(stain).pinned.pop(REFERENCE_COHORT, None)


def train_model(study: Study, step: ModelStep) -> None:
    """Teach `step` in each stain that has something to learn from. Till then the old one stands."""
    with Store(study.root).lock("fit"):
        state, taught, refusals = resolve_study(study), False, []
        for name, stain in state.stains.items():
            slides = [s for s in state.slides.values() if s.stain is stain]
            if any(s.entry.waiting or "slide_scan" in s.due for s in slides):
                raise NotReadyError("Training waits until every slide has been scanned.")
            try:
                _fit(
                    state, name, step, [s for s in slides if "slide_scan" in s.receipts], train=True
                )
                taught = True
            except BadInputError as error:
                refusals.append(f"{name}: {error}")
        if not taught:
            raise StudyError("\n".join(refusals))
        for refusal in refusals:
            _LOG.warning(refusal)
        shutil.rmtree(state.store.root / "checkpoints", ignore_errors=True)


def _fit(
    state: StudyState,
    stain_name: str,
    step: ModelStep,
    slides: list[SlideState],
    train: bool = False,
) -> None:
    stain, store, shelf = state.stains[stain_name], state.store, ModelShelf(state.study.root)
    # By content, so that names and the order of arrival play no part in the fit.
    slides = sorted(slides, key=lambda slide: slide.digest or "")
    used = [slide.digest for slide in slides] if step.learns_from_slides else []
    with store.draft() as folder:
        model = (step.train if train and step.train else step.fit)(state.study, slides, folder)
        settings = stain.settings[step.name] | model.facts.get("training", {})
        model = replace(model, facts={"slides": used} | model.facts | {"settings": settings})
        model_id = shelf.save(step.name, model_bytes(model))
        store.publish(folder, step.name, model_id, Receipt())
    card = ModelCard(
        model_id=model_id,
        kind=step.name,
        n_slides=len(model.facts["slides"]),
        provisional=step.learns_from_slides and len(used) < SETTLED_SLIDES,
        k=model.facts.get("k"),
        metrics=model.facts.get("metrics", {}),
        settings=settings,
        software=software(),
        fitted_at=utc_now(),
        links=model.links,
        format=FORMAT,
    )
    with shelf.editing() as sets:
        sets.methods = sets.methods or steps_of(state.study).scoring_methods
        models = sets.of(stain_name)
        models.cards.setdefault(model_id, card)
        if models.pinned.pop(step.name, None):
            models.pinned.pop(REFERENCE_COHORT, None)
        models.chosen.setdefault(step.name, {})[stain.recipes[step.name]] = model_id
