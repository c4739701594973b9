"""Counts and pictures for Dagster's UI. No patient id or clinical value goes in."""

import base64
from pathlib import Path
from typing import Any

import dagster as dg

from renal_assets.pipeline.run_slide import StepResult
from renal_assets.steps.checks import Check


def pictures_in(folder: Path, prefix: str = "") -> dict[str, Any]:
    return {
        prefix + path.stem: dg.MetadataValue.md(
            f"![{path.stem}](data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()})"
        )
        for path in sorted(folder.glob("*.jpg"))
    }


def result_metadata(result: StepResult) -> dict[str, Any]:
    facts = {k: v for k, v in result.receipt.facts.items() if isinstance(v, int | float | str)}
    where = {"reused": result.reused, "folder": dg.MetadataValue.path(result.folder)}
    return facts | where | pictures_in(result.folder)


def materialization(
    result: StepResult, more: dict[str, Any] | None = None
) -> dg.MaterializeResult[None]:
    return dg.MaterializeResult(
        asset_key=result.asset,
        metadata=(more or {}) | result_metadata(result),
        data_version=dg.DataVersion(result.fingerprint),
    )


def check_result(check: Check[Any], result: StepResult) -> dg.AssetCheckResult:
    reading = result.readings[check.name]
    shown = reading.model_dump(include={"value", "limit"}, exclude_none=True)
    cause = " ".join(filter(None, [reading.detail, check.cause]))
    return dg.AssetCheckResult(
        passed=not reading.failed,
        asset_key=result.asset,
        check_name=check.name,
        severity=dg.AssetCheckSeverity.WARN,
        metadata=shown | ({"flag": check.flag, "cause": cause} if reading.failed else {}),
    )
