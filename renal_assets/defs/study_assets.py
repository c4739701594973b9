"""The assets of the whole study: frozen models and cohort tables."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from renal_assets.defs.metadata import check_result, materialization, pictures_in
from renal_assets.defs.resources import CAUSE, StudyResource
from renal_assets.defs.slide_assets import RETRIES, asset_spec
from renal_assets.errors import BadInputError, NotReadyError
from renal_assets.pipeline.run_cohort import run_cohort_step
from renal_assets.pipeline.run_model import request_refit, run_model_step, train_model
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.store import Store
from renal_assets.steps.declarations import CohortStep, ModelStep
from renal_assets.steps.inventory import take_inventory
from renal_assets.steps.state import StudyState

_NOT_SHOWN = {"kind", "settings", "metrics", "links", "names"}


class ModelConfig(dg.Config):
    refit: bool = Field(False, description="Fit anew on today's slides, which changes the scores.")


def model_asset(step: ModelStep) -> dg.AssetsDefinition:
    @dg.multi_asset(name=step.name, specs=[asset_spec(step, skippable=True)], retry_policy=RETRIES)
    def compute(
        context: dg.AssetExecutionContext, config: ModelConfig, study: StudyResource
    ) -> Iterator[dg.MaterializeResult[None]]:
        metadata: dict[str, Any] = {}
        ids, failures = {}, []
        with study.opened() as opened:
            if config.refit and step.train:
                train_model(opened, step)
            elif config.refit:
                request_refit(opened, take_inventory(opened), [step.name])
            state = run_model_step(opened, step)
            for name, stain in state.stains.items():
                if card := stain.models.get(step.name):
                    ids[name] = card.model_id
                    shown = card.model_dump(exclude=_NOT_SHOWN, exclude_none=True) | card.metrics
                    metadata |= {f"{name} {key}": value for key, value in shown.items()}
                    metadata |= pictures_in(
                        state.store.folder(step.name, card.model_id), f"{name} "
                    )
                elif step.name in stain.failures:
                    failures.append(f"{name}: {stain.failures[step.name]}")
                    context.log.error(failures[-1])
                elif step.name in stain.absent:
                    context.log.info(f"{name}: {stain.absent[step.name]}")
            if not ids and not failures and not _is_awaited(state, step):
                return
            if not ids and not failures:
                raise NotReadyError(
                    "A fit waits until every slide has arrived, finished or failed."
                )
        if not ids:
            raise dg.Failure(
                "\n".join(failures), {CAUSE: BadInputError.__name__}, allow_retries=False
            )
        yield dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(fingerprint(ids)))

    return compute


def _is_awaited(state: StudyState, step: ModelStep) -> bool:
    pending = [slide for slide in state.slides.values() if slide.status == "pending"]
    return step.name not in state.unused and any(not step.is_lacking_in(s) for s in pending)


def cohort_asset(step: CohortStep) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=step.name,
        specs=[asset_spec(step)],
        check_specs=[
            dg.AssetCheckSpec(c.name, asset=step.name, description=c.quantity) for c in step.checks
        ],
        retry_policy=RETRIES,
    )
    def compute(study: StudyResource) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        with study.opened() as opened:
            result = run_cohort_step(opened, step)
        path = step.output and Store(opened.root).root / step.output
        yield materialization(result, {"open": dg.MetadataValue.url(path.as_uri())} if path else {})
        yield from (check_result(check, result) for check in step.checks)

    return compute
