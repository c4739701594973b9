"""Counts and pictures for Dagster's UI. No patient id or clinical value goes in."""

import base64
from pathlib import Path
from typing import Any

import dagster as dg

from renal_assets.pipeline.run_slide import Outcome


def pictures_in(folder: Path, prefix: str = "") -> dict[str, Any]:
    return {
        prefix + path.stem: dg.MetadataValue.md(
            f"![{path.stem}](data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()})"
        )
        for path in sorted(folder.glob("*.jpg"))
    }


def outcome_metadata(outcome: Outcome) -> dict[str, Any]:
    facts = {k: v for k, v in outcome.receipt.facts.items() if isinstance(v, int | float | str)}
    where = {"reused": outcome.reused, "folder": dg.MetadataValue.path(outcome.folder)}
    return facts | where | pictures_in(outcome.folder)


def materialization(
    outcome: Outcome, more: dict[str, Any] | None = None
) -> dg.MaterializeResult[None]:
    return dg.MaterializeResult(
        asset_key=outcome.asset,
        metadata=(more or {}) | outcome_metadata(outcome),
        data_version=dg.DataVersion(outcome.fingerprint),
    )
