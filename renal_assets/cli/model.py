"""`renal model`."""

from pathlib import Path

from renal_assets.api import OpenStudy
from renal_assets.cli.run import show_run
from renal_assets.cli.terminal import say, show_table
from renal_assets.results.models import ModelShelf
from renal_assets.steps.declarations import REFERENCE_COHORT


def list_models(study: OpenStudy) -> None:
    rows = []
    for stain, models in sorted(ModelShelf(study.root).sets().stains.items()):
        for set_id, version in models.versions.items():
            own = {k: id_ for k, id_ in version.models.items() if k != REFERENCE_COHORT}
            states = {
                "active": own == models.active,
                "held": bool(models.pinned) and models.pinned.items() <= version.models.items(),
            }
            first = [set_id, stain, version.since, ", ".join(s for s in states if states[s])]
            for card in (models.cards[model_id] for model_id in version.models.values()):
                if card.n_slides:
                    origin = "imported" if card.imported else "provisional" * card.provisional
                    figures = [card.metrics.get(key) for key in ("seed_ari", "resample_ari")]
                    rows.append(
                        [*first, card.kind, card.model_id, card.n_slides, card.k, *figures, origin]
                    )
                    first = [""] * len(first)
    if not rows:
        say("The study has no models yet. `renal run` fits them.")
        return
    columns = "set stain since state kind model_id slides k seed_ari resample_ari origin"
    show_table(columns.split(), rows)


def export_models(study: OpenStudy, path: Path) -> None:
    for stain, carried in study.export_models(path).stains.items():
        fitted = [card for card in carried.cards.values() if card.k]
        outcomes = len(carried.cards[REFERENCE_COHORT].metrics)
        kinds = "".join(f"{card.kind} (k = {card.k}), " for card in fitted)
        say(f"{stain}: {kinds}score quantiles, and models of {outcomes} outcomes.")
        if any(card.provisional for card in fitted):
            say(f"The {stain} models were fitted on under 20 slides.", "yellow")
    say(f"Wrote {path}, {path.stat().st_size / 1e6:.0f} MB.")


def import_models(study: OpenStudy, path: Path, stain: str | None) -> int:
    stains = study.import_models(path, stain)
    say(f"Imported the models for {', '.join(filter(stains.get, stains)) or 'every stain'}.")
    for other in (name for name in stains if not stains[name]):
        say(f"The file has none for {other}, which gets models of its own.", "yellow")
    return show_run(study.run) if stains else 0


def use_models(study: OpenStudy, typed: str) -> int:
    say(f"Using those models for {', '.join(study.use_models(typed))}.")
    return show_run(study.run)
