"""Fit the frozen models that are due, and ask for new ones."""

import datetime as dt
from collections.abc import Collection
from dataclasses import replace

from renal_assets.errors import BadInputError, NothingToFitError
from renal_assets.pipeline.declarations import ModelStep
from renal_assets.pipeline.inventory import Inventory
from renal_assets.pipeline.resolve import SETTLED_SLIDES, fit_inputs, resolve_study
from renal_assets.pipeline.state import StudyState
from renal_assets.results.models import ModelCard, ModelShelf
from renal_assets.results.store import Receipt, Store
from renal_assets.study.folder import Study


def run_model_step(study: Study, step: ModelStep) -> StudyState:
    """Fit `step` for each stain where it is due. A model that stands is left alone."""
    with Store(study.root).lock("fit"):
        state = resolve_study(study)
        for name, stain in state.stains.items():
            if step.name in stain.due:
                _fit(state, name, step)
        return resolve_study(study)


def request_refit(
    study: Study, inventory: Inventory, kinds: Collection[str], start_over: bool = False
) -> None:
    """Make these kinds of model due again. The tables keep the old ones until all is rescored."""
    details = [entry.details for entry in inventory.slides.values()]
    with ModelShelf(study.root).editing(start_over) as sets:
        for stain in {slide.stain for slide in details if not slide.exclude}:
            for kind in kinds:
                sets.of(stain).chosen.pop(kind, None)


def _fit(state: StudyState, stain_name: str, step: ModelStep) -> None:
    stain, store, shelf = state.stains[stain_name], state.store, ModelShelf(state.study.root)
    # By content, so that names and the order of arrival play no part in the fit.
    slides = sorted(stain.due[step.name], key=lambda slide: slide.digest or "")
    used = [slide.digest for slide in slides] if step.learns_from_slides else []
    with store.draft() as folder:
        try:
            model = step.fit(state.study, slides, folder)
        except BadInputError as error:
            failure = Receipt(error=str(error), empty=isinstance(error, NothingToFitError))
            store.publish(folder, step.name, fit_inputs(stain, step, slides), failure)
            return
        settings = stain.settings[step.name]
        model = replace(model, facts=model.facts | {"slides": used, "settings": settings})
        model_id = shelf.save(step.name, model)
        store.publish(folder, step.name, model_id, Receipt())
    card = ModelCard(
        model_id=model_id,
        kind=step.name,
        n_slides=len(used),
        provisional=step.learns_from_slides and len(used) < SETTLED_SLIDES,
        k=model.facts.get("k"),
        metrics=model.facts.get("metrics", {}),
        settings=settings,
        fitted_at=dt.datetime.now(dt.UTC).strftime("%Y-%m-%d %H:%M:%S"),
    )
    with shelf.editing() as sets:
        models = sets.of(stain_name)
        models.cards.setdefault(model_id, card)
        models.chosen.setdefault(step.name, {})[stain.recipes[step.name]] = model_id
