"""Tables, counts and pictures for Dagster's UI. No patient id or clinical value goes in."""

import base64
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg

from renal_assets.pipeline.run_slide import StepResult
from renal_assets.results.ledger import COHORT, editing_ledger
from renal_assets.results.tables import Table
from renal_assets.steps.checks import Check, Reading
from renal_assets.steps.declarations import NOTHING, Asset
from renal_assets.steps.state import StudyState

_NOT_SHOWN = {"kind", "settings", "metrics", "links", "names"}


def asset_spec(asset: Asset, kinds: Collection[str] = (), skippable: bool = True) -> dg.AssetSpec:
    metadata: dict[str, Any] = {f"table {table.name}": _schema(table) for table in asset.tables}
    if table := _main_table(asset):
        metadata["dagster/column_schema"] = metadata.pop(f"table {table.name}")
        metadata |= {"dagster/table_name": table.name, "table": table.comment}
    return dg.AssetSpec(
        asset.name,
        deps=asset.needs,
        description=asset.description,
        group_name=asset.group,
        code_version=str(asset.version),
        kinds={*kinds, *["duckdb"] * bool(asset.tables)},
        metadata=metadata,
        skippable=skippable,
    )


def _main_table(asset: Asset) -> Table | None:
    return min(asset.tables, key=lambda table: table.name != asset.name, default=None)


def _schema(table: Table) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(name, *column) for name, column in table.columns.items()])


def check_spec(check: Check[Any], asset: str, **more: Any) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(check.name, asset=asset, description=check.quantity, **more)


def pictures_in(folder: Path, prefix: str = "") -> dict[str, Any]:
    return {
        prefix + path.stem: dg.MetadataValue.md(
            f"![{path.stem}](data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()})"
        )
        for path in sorted(folder.glob("*.jpg"))
    }


def materialization(
    asset: Asset, result: StepResult, **metadata: Any
) -> dg.MaterializeResult[None]:
    metadata |= {k: v for k, v in result.receipt.facts.items() if isinstance(v, int | float | str)}
    metadata["reused"] = result.reused
    if result.fingerprint != NOTHING:
        if table := _main_table(asset):
            metadata["dagster/row_count"] = len(table.read(result.folder))
        metadata |= {"folder": dg.MetadataValue.path(result.folder)} | pictures_in(result.folder)
    version = dg.DataVersion(result.fingerprint)
    return dg.MaterializeResult(asset_key=asset.name, metadata=metadata, data_version=version)


@contextmanager
def telling_of_model(state: StudyState, kind: str) -> Iterator[dict[str, Any]]:
    """The metadata of the models in use, which then count as reported."""
    metadata: dict[str, Any] = {}
    for name, card in state.models_of_kind(kind).items():
        shown = card.model_dump(exclude=_NOT_SHOWN, exclude_none=True) | card.metrics
        metadata |= {f"{name} {key}": value for key, value in shown.items()}
        metadata |= pictures_in(state.store.folder(kind, card.model_id), f"{name} ")
    yield metadata or {"result": "nothing to fit"}
    with editing_ledger(state.store, COHORT) as ledger:
        ledger.reported[kind] = state.version_of(kind)


def check_result(
    check: Check[Any], asset: str, reading: Reading | None, severity: str = "WARN"
) -> dg.AssetCheckResult:
    assert reading
    metadata = reading.model_dump(include={"value", "limit"}, exclude_none=True)
    if reading.failed:
        metadata |= {"cause": check.cause} | ({"found": reading.detail} if reading.detail else {})
    return dg.AssetCheckResult(
        passed=not reading.failed,
        asset_key=asset,
        check_name=check.name,
        severity=dg.AssetCheckSeverity(severity),
        metadata=metadata,
    )
