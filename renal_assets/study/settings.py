"""study.toml."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from renal_assets.errors import StudyError

DateOrder = Literal["dmy", "mdy"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Tiles(Section):
    mpp: float = Field(0.5, ge=0.1, le=10, description="microns per pixel")
    size: int = Field(256, ge=32, le=1024, description="pixels per side")
    min_tissue: float = Field(0.5, gt=0, le=1, description="least share of tissue in a tile")


class Encoder(Section):
    name: str = Field("resnet18.tv_in1k", description="a timm model's name, or hf-hub:OWNER/NAME")
    weights: str = Field("", description="a local file for that model, from the study's folder")


class Words(Section):
    k: int | None = Field(None, ge=2, le=100, description="words; unset, the silhouette chooses")
    sample: int = Field(20_000, ge=500, le=200_000, description="most tiles that a fit uses")


class Ingest(Section):
    cron: str = Field("* * * * *", description="when `renal ui` looks for changes, in UTC")
    settle_seconds: float = Field(
        10, ge=0, le=3600, description="a file changed more recently is still being copied"
    )


class Compute(Section):
    device: str = Field(
        "auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, mps or cuda[:N]"
    )
    scheduler: str = Field("", description="a Dask scheduler's address; empty uses local threads")


class Settings(Section):
    """Every setting, with its default."""

    methods: list[Literal["words"]] = Field(["words"], min_length=1, description="what to score")
    seed: int = Field(0, ge=0, lt=2**32, description="seeds every sample and fit")
    date_order: DateOrder | None = Field(None, description="dmy or mdy, for dates like 03/04/2021")
    tiles: Tiles = Field(default_factory=Tiles)
    encoder: Encoder = Field(default_factory=Encoder)
    words: Words = Field(default_factory=Words)
    ingest: Ingest = Field(default_factory=Ingest)
    compute: Compute = Field(default_factory=Compute)


def load_settings(path: Path) -> Settings:
    """Read `path`, or give the defaults if there is no such file."""
    if not path.exists():
        return Settings()
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise StudyError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise StudyError(
            f"{path.name} is not valid TOML: {error}. Write decimals with a point, text in "
            'straight "quotes", and paths with forward slashes.'
        ) from error
    except ValidationError as error:
        raise StudyError("\n".join(f"{path.name}: {_explain(e)}" for e in error.errors())) from None


def _explain(error: ErrorDetails) -> str:
    key = ".".join(str(part) for part in error["loc"] if isinstance(part, str))
    if error["type"] != "extra_forbidden":
        return f"{key}: {error['msg'].removeprefix('Value error, ')}."
    known = _keys(Settings().model_dump())
    name = key.rpartition(".")[2].lower()
    close = [other for other in known if other.rpartition(".")[2] == name]
    close += difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.5)
    if not close:
        return f"{key} is not a setting. The settings are: {', '.join(known)}."
    section, _, name = close[0].rpartition(".")
    where = f"under [{section}]" if section else "at the top level"
    return f"{key} is not a setting. Did you mean {name}, {where}?"


def _keys(values: dict[str, Any], prefix: str = "") -> list[str]:
    keys = []
    for name, value in values.items():
        keys.append(prefix + name)
        if isinstance(value, dict):
            keys += _keys(value, f"{prefix}{name}.")
    return keys
