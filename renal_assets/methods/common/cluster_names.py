"""What the user calls the clusters, carried from one model to the next."""

from collections import Counter
from collections.abc import Mapping

from renal_assets.results.models import ModelCard
from renal_assets.steps.state import StudyState
from renal_assets.study.names import Name


def names_in_use(state: StudyState, stain: str) -> dict[str, dict[str, Name]]:
    """By model id and feature, for the stain's models."""
    return {id_: names_of(state, stain, id_) for id_ in state.stains[stain].model_ids().values()}


def names_of(state: StudyState, stain: str, model_id: str) -> dict[str, Name]:
    """By feature: what names.csv says, or else what came with the model or its match."""
    cards, carried = state.sets.of(stain).cards, dict[str, Name]()
    for card in reversed(lineage(cards, model_id)):
        carried = {
            link.feature: carried[link.previous_feature]
            for link in card.links
            if link.matched and link.previous_feature in carried
        }
        carried |= {feature: Name(**name) for feature, name in card.names.items()}
        carried |= state.inventory.names.get(card.model_id, {})
    return {feature: name for feature, name in carried.items() if name != Name()}


def lineage(cards: Mapping[str, ModelCard], model_id: str) -> list[ModelCard]:
    """The model, the one that it was matched to, and so on."""
    found: list[ModelCard] = []
    while model_id in cards and cards[model_id] not in found:
        found.append(cards[model_id])
        model_id = next((link.previous_model_id for link in found[-1].links), "")
    return found


def dropped_names(state: StudyState, stain: str) -> str | None:
    """A notice while names or artefact marks have no match in a new model that has no row yet."""
    models, named = state.sets.of(stain), state.inventory.names
    for kind, model_id in state.stains[stain].model_ids().items():
        earlier = (version.models.get(kind, "") for version in reversed(models.versions.values()))
        last = next(
            (id_ for id_ in earlier if id_ in named or (id_ and models.cards[id_].names)), None
        )
        if not last or last == model_id or model_id in named or kind in models.pinned:
            continue
        before, now = (
            Counter((own.name, own.artefact) for own in names_of(state, stain, id_).values())
            for id_ in (last, model_id)
        )
        if lost := before - now:
            titles = ", ".join(
                f"{name or 'unnamed'}{' (artefact)' * artefact}" for name, artefact in lost
            )
            return (
                f"The {stain} statistics wait, since the new model has no match for: {titles}. "
                "Look at "
                f"its examples, and give the model {model_id} a row in names.csv, if only a blank "
                "one."
            )
    return None
