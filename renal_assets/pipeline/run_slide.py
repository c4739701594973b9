"""Run one step on one slide, and publish what it makes."""

import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from renal_assets.errors import BadInputError, NotReadyError, StudyError
from renal_assets.pipeline.resolve import attempt_inputs, resolve_slide, resolve_study
from renal_assets.results.fingerprints import files_digest, fingerprint
from renal_assets.results.history import History
from renal_assets.results.ledger import Attempts, editing_ledger
from renal_assets.results.store import Receipt, Store
from renal_assets.steps.checks import READINGS, Reading, Readings
from renal_assets.steps.declarations import INVENTORY, NOTHING, SlideAsset, SlideStep
from renal_assets.steps.inventory import is_unchanged
from renal_assets.steps.state import SlideState
from renal_assets.study.discovery import parts_of
from renal_assets.study.folder import Study


@dataclass(frozen=True)
class StepResult:
    """A published result. `reused` says that it was there before."""

    asset: str
    fingerprint: str
    receipt: Receipt
    folder: Path
    reused: bool
    readings: dict[str, Reading] = field(default_factory=dict)


def run_slide_step(
    study: Study, step: SlideStep, slide_id: str, wanted: Collection[str]
) -> list[StepResult]:
    """Publish the `wanted` assets of `step`, or the reason why the slide gives none."""
    store = Store(study.root)
    with store.lock(f"slide-{fingerprint(slide_id)}"):
        slide = resolve_slide(study, slide_id)
        if slide.entry.details.is_set_aside:
            return []
        if slide.entry.waiting:
            raise NotReadyError("The slide is still being copied.")
        with _counting_attempts(slide, step):
            if slide.digest is None and INVENTORY in step.assets[0].needs:
                _hash(slide)
                slide = resolve_slide(study, slide_id)
            if _depends_on_other_slides(slide, step):
                slide = resolve_study(study).slides[slide_id]
            assets = [asset for asset in step.assets if asset.name in set(wanted) - slide.skipped]
            _require_inputs(slide, assets)
            found = {asset.name: slide.fingerprints[asset.name] for asset in assets}
            missing = [name for name in found if store.receipt(name, found[name]) is None]
            if missing:
                # The ledger's copies may be of a lost result.
                with editing_ledger(store, slide_id) as ledger:
                    ledger.reported = {k: v for k, v in ledger.reported.items() if k not in missing}
                _build(slide, step, missing)
        results = [
            StepResult(name, key, receipt, store.folder(name, key), name not in missing)
            for name, key in found.items()
            if (receipt := store.receipt(name, key))
        ]
        nothing = Receipt(facts={"result": "nothing to score"}, empty=True)
        results += [
            StepResult(name, NOTHING, nothing, store.folder(name, NOTHING), reused=True)
            for name in (asset.name for asset in step.assets)
            if name in slide.skipped and name in wanted
        ]
        for result in (result for result in results if (result.folder / READINGS).exists()):
            readings = (slide.result(result.asset) / READINGS).read_bytes()
            result.readings.update(Readings.validate_json(readings))
        with editing_ledger(store, slide_id) as ledger:
            ledger.reported |= {result.asset: result.fingerprint for result in results}
            ledger.receipts |= {result.asset: result.receipt for result in results}
            if slide.entry.annotation and slide.digest and "slide_scan" in slide.receipts:
                version = slide.entry.annotation.version
                first = ledger.drawn_on.get(version, slide.digest)
                ledger.drawn_on[version] = History(study.root).first_scan_under(
                    slide_id, version, first
                )
    return results


def _depends_on_other_slides(slide: SlideState, step: SlideStep) -> bool:
    """Only the whole study tells that a model is outgrown, or that none can be fitted."""
    if step.assets[0].checks:
        return any(card.provisional for card in slide.stain.models.values())
    return step.assets[0].name not in slide.skipped | slide.stain.recipes.keys()


def _hash(slide: SlideState) -> None:
    digest = "unreadable"
    if slide.entry.signature:
        _require_unchanged(slide)
        digest = files_digest(parts_of(slide.file.path))
        _require_unchanged(slide)
    with editing_ledger(slide.store, slide.slide_id) as ledger:
        ledger.signature, ledger.digest = slide.entry.signature, digest


def _require_inputs(slide: SlideState, assets: list[SlideAsset]) -> None:
    at_hand = {INVENTORY, *slide.skipped, *slide.receipts, *slide.stain.models}
    at_hand |= {asset.name for asset in assets}
    for asset in assets:
        for need in () if asset.checks and slide.digest else asset.needs:
            if need in slide.errors and need not in at_hand:
                raise NotReadyError(f"{need} failed: {slide.errors[need]}")
            if need not in at_hand:
                raise NotReadyError(f"{asset.name} needs {need}, which is not materialized yet.")


def _build(slide: SlideState, step: SlideStep, names: list[str]) -> None:
    with ExitStack() as stack:
        if step.uses_accelerator and not slide.study.settings.compute.scheduler:
            stack.enter_context(slide.store.lock("accelerator"))
        drafts = {name: stack.enter_context(slide.store.draft()) for name in names}
        _require_unchanged(slide)
        try:
            receipts = step.run(slide, drafts)
        except BadInputError as error:
            receipts = {names[0]: Receipt(error=str(error))}
            drafts = {names[0]: stack.enter_context(slide.store.draft())}
        _require_unchanged(slide)
        for name, receipt in receipts.items():
            slide.store.publish(drafts[name], name, slide.fingerprints[name], receipt)


def _require_unchanged(slide: SlideState) -> None:
    if slide.entry.signature and not is_unchanged(slide.study, slide.entry):
        raise NotReadyError(f"The slide's file has changed since {INVENTORY} saw it.")


@contextmanager
def _counting_attempts(slide: SlideState, step: SlideStep) -> Iterator[None]:
    inputs = attempt_inputs(slide, step)
    with editing_ledger(slide.store, slide.slide_id) as ledger:
        before = ledger.attempts.get(step.name)
        count = before.count if before and before.inputs == inputs else 0
        attempt = Attempts(inputs=inputs, count=count + 1, last_at=time.time())
        ledger.attempts[step.name] = attempt
    cause = None
    try:
        with slide.store.explaining_errors():
            yield
    except (NotReadyError, StudyError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).rstrip('.')}."
        raise
    finally:
        with editing_ledger(slide.store, slide.slide_id) as ledger:
            if cause:
                ledger.attempts[step.name] = attempt.model_copy(update={"error": cause})
            else:
                ledger.attempts.pop(step.name, None)
