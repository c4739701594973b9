"""Say when a model no longer fits its study."""

from collections.abc import Iterator

from renal_assets.features import numbered
from renal_assets.methods.common.cluster_names import dropped_names, lineage
from renal_assets.results.models import ModelShelf
from renal_assets.steps.records import computed_on
from renal_assets.steps.state import StudyState
from renal_assets.steps.step_list import StepList
from renal_assets.study.names import Name


def model_notices(steps: StepList, state: StudyState) -> list[str]:
    """A line for each stain whose models are absent, provisional, or no longer like its slides."""
    shelf, chosen = ModelShelf(state.study.root), steps.chosen(state.study, state.sets)
    notices = [
        f'This release can also score {name}. To have that, add "{name}" to methods in study.toml.'
        for name in steps.scoring_methods
        if name not in chosen and not state.study.settings.methods
    ]
    for name, stain in state.stains.items():
        notices += [f"{name}: {reason}" for reason in dict.fromkeys(stain.absent.values())]
        notices += [notice for method in steps.methods for notice in method.notices(state, name)]
        notices += filter(None, [dropped_names(state, name), _fallback(state, name)])
        slides = [slide for slide in state.slides_of(name) if slide.status == "ok"]
        fewest = min((c.n_slides for c in stain.models.values() if c.provisional), default=0)
        pinned = state.sets.of(name).pinned
        if any(card.k for kind, card in stain.models.items() if kind in pinned):
            notices.append(
                f"The {name} models are those that `renal model` chose. They stand, whatever "
                "study.toml says of fitting, until `renal refit`."
            )
        for step in steps.models:
            card = stain.models.get(step.name)
            if card is None or not card.k or step.name in pinned:
                continue
            used = set(shelf.load(card.kind, card.model_id).facts["slides"])
            now = {s.digest for s in slides if not step.is_lacking_in(s)}
            if card.awaited:
                notices.append(
                    f"The {name} models were fitted without {len(card.awaited)} slides that could "
                    "not be read. They are fitted again, and the scores change, when one can be."
                )
            elif card.provisional:
                notices.append(
                    f"The {name} models are provisional: fitted on {fewest} of the 20 "
                    "slides that freeze them. Scores change when the slides double or reach 20."
                )
            if now and len(used & now) <= max(len(used), len(now)) / 2:
                notices.append(
                    f"The {name} models were fitted on {len(used)} slides, and saw "
                    f"{len(used & now)} of today's {len(now)}. `renal refit` would fit them anew."
                )
    return list(dict.fromkeys([*notices, *_unused_names(steps, state)]))


def _fallback(state: StudyState, stain: str) -> str | None:
    runtimes = {own for slide in state.slides_of(stain) for own in computed_on(slide)}
    return next(
        (f"Slides were computed on {own}." for own in sorted(runtimes) if "since" in own), None
    )


def _unused_names(steps: StepList, state: StudyState) -> Iterator[str]:
    heeded = {
        card.model_id: card
        for name, stain in state.stains.items()
        for model_id in stain.model_ids().values()
        for card in lineage(state.sets.of(name).cards, model_id)
    }
    for model_id, names in state.inventory.names.items():
        named = [feature for feature, name in names.items() if name != Name()]
        if named and model_id not in heeded:
            yield f"names.csv: the rows of model {model_id} do not apply, since it is not in use."
        elif named and (k := heeded[model_id].k):
            scorings = [
                own for own in steps.scorings.values() if own.model == heeded[model_id].kind
            ]
            known = {numbered(own.prefix, i) for own in scorings if own.prefix for i in range(k)}
            stems = tuple(stem for own in scorings for stem in own.stems)
            for feature in (f for f in named if f not in known and not f.startswith(stems)):
                yield f"names.csv: model {model_id} has no {feature}."
