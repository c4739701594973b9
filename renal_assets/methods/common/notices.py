"""Say when a model no longer fits its study."""

from collections.abc import Iterator

from renal_assets.methods.common.cluster_names import lineage
from renal_assets.methods.common.encoder_settings import has_backbone
from renal_assets.methods.structures.wording import NOTICE
from renal_assets.pipeline.catalog import MODEL_STEPS, SLIDE_ASSETS
from renal_assets.results.models import ModelShelf
from renal_assets.steps.declarations import numbered
from renal_assets.steps.state import StudyState
from renal_assets.study.names import Name

_UNNUMBERED = ("poly_x", "clumping", "border_", "same_word_patch_um")


def model_notices(state: StudyState) -> list[str]:
    """A line for each stain whose models are absent, provisional, or no longer like its slides."""
    notices, shelf = [], ModelShelf(state.study.root)
    for name, stain in state.stains.items():
        notices += [f"{name}: {reason}" for reason in dict.fromkeys(stain.absent.values())]
        encoder, segmenter = state.study.settings.encoder, stain.models.get("segmenter")
        if encoder.from_segmenter and segmenter and not has_backbone(segmenter.settings):
            notices.append(
                f"{name}: tiles are embedded by {encoder.name} until a segmenter is trained "
                "with from_segmenter set."
            )
        if stain.is_format_1 and any(
            s.stain is stain and not s.entry.is_only_crops for s in state.slides.values()
        ):
            notices.append(NOTICE.format(stain=name))
        slides = [s for s in state.slides.values() if s.stain is stain and s.status == "ok"]
        fewest = min((c.n_slides for c in stain.models.values() if c.provisional), default=0)
        held = state.sets.of(name).held
        if any(card.k for kind, card in stain.models.items() if kind in held):
            notices.append(
                f"The {name} models are those that `renal model` chose. They stand, whatever "
                "study.toml says of fitting, until `renal refit`."
            )
        for step in MODEL_STEPS:
            card = stain.models.get(step.name)
            if card is None or not card.k or step.name in held:
                continue
            used = set(shelf.load(card.kind, card.model_id).facts["slides"])
            now = {s.digest for s in slides if not step.is_lacking_in(s)}
            if card.provisional:
                notices.append(
                    f"The {name} models are provisional: fitted on {fewest} of the 20 "
                    "slides that freeze them. Scores change when the slides double or reach 20."
                )
            if now and len(used & now) <= max(len(used), len(now)) / 2:
                notices.append(
                    f"The {name} models were fitted on {len(used)} slides, and saw "
                    f"{len(used & now)} of today's {len(now)}. `renal refit` would fit them anew."
                )
    return list(dict.fromkeys([*notices, *_unused_names(state)]))


def _unused_names(state: StudyState) -> Iterator[str]:
    prefixes = {a.scoring.model: a.scoring.prefix for a in reversed(SLIDE_ASSETS) if a.scoring}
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
            known = {numbered(prefixes[heeded[model_id].kind] or "", index) for index in range(k)}
            for feature in (f for f in named if f not in known and not f.startswith(_UNNUMBERED)):
                yield f"names.csv: model {model_id} has no {feature}."
