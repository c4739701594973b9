"""From one model to the next: which new cluster is which old one."""

from collections.abc import Callable, Collection

import numpy as np

from renal_assets.clustering.matching import overlaps, renumbering
from renal_assets.clustering.space import Rows
from renal_assets.errors import StudyError
from renal_assets.features import numbered
from renal_assets.methods.common.sampling import Sample
from renal_assets.results.models import Link, Model, ModelShelf


class Lineage:
    """A sample's clusters under the model that the tables show, if that can read today's images.

    Args:
        same: The settings that must not have changed for it to.
        predict: Gives those clusters, from that model and its id.
    """

    def __init__(
        self,
        sample: Sample,
        kind: str,
        same: Collection[str],
        predict: Callable[[Model, str], Rows],
    ) -> None:
        slide, self._earlier = sample[0][0], None
        shelf, now = ModelShelf(slide.study.root), slide.stain.settings[kind]
        models = shelf.sets().of(slide.entry.details.stain)
        card = models.cards.get(models.active.get(kind, ""))
        if card and all(card.settings.get(key) == now.get(key) for key in same):
            try:
                model = shelf.load(kind, card.model_id)
            except StudyError:  # lost, which may be why this one is fitted
                return
            self._earlier, self._model_id = predict(model, card.model_id), card.model_id

    def numbers(self, labels: Rows, k: int) -> Rows:
        """For each of the new clusters, the number that keeps most images where they were."""
        return np.arange(k) if self._earlier is None else renumbering(self._earlier, labels, k)

    def links(self, prefix: str, renumbered: Rows) -> list[Link]:
        return [
            Link(
                previous_model_id=self._model_id,
                previous_feature=numbered(prefix, pair.earlier),
                feature=numbered(prefix, pair.later),
                share_of_previous=pair.share_of_earlier,
                share_of_new=pair.share_of_later,
                matched=pair.matched,
            )
            for pair in ([] if self._earlier is None else overlaps(self._earlier, renumbered))
        ]
