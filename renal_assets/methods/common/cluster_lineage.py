"""From one model to the next: which new cluster is which old one."""

from renal_assets.clustering.matching import overlaps
from renal_assets.clustering.space import Rows
from renal_assets.errors import StudyError
from renal_assets.results.models import Link, Model, ModelShelf
from renal_assets.steps.declarations import numbered
from renal_assets.steps.state import SlideState


def predecessor(slide: SlideState, kind: str, *same: str) -> tuple[str, Model] | None:
    """The model that the tables show, if the settings `same` let it read today's images."""
    shelf = ModelShelf(slide.study.root)
    models = shelf.sets().of(slide.entry.details.stain)
    card = models.cards.get(models.active.get(kind, ""))
    now = slide.stain.settings[kind]
    if card is None or any(card.settings.get(key) != now.get(key) for key in same):
        return None
    try:
        return card.model_id, shelf.load(kind, card.model_id)
    except StudyError:  # lost, which may be why this one is fitted
        return None


def links(previous_id: str, prefix: str, earlier: Rows, later: Rows) -> list[Link]:
    """From each image's cluster under the two models."""
    return [
        Link(
            previous_model_id=previous_id,
            previous_feature=numbered(prefix, pair.earlier),
            feature=numbered(prefix, pair.later),
            share_of_previous=pair.share_of_earlier,
            share_of_new=pair.share_of_later,
            matched=pair.matched,
        )
        for pair in overlaps(earlier, later)
    ]
