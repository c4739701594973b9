"""study.toml."""

import difflib
import operator
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from renal_assets.errors import StudyError
from renal_assets.study.analysis_settings import Clinical, Prediction, Review, Statistics
from renal_assets.study.conventions import Conventions
from renal_assets.study.defaults import EARLIER_DEFAULTS, EDITION, IN_FLOATS, PRESETS, Sections
from renal_assets.study.section import Section

Normalizer = Literal["density", "levelled", "reinhard", "macenko", "none"]
Structure = Literal[
    "cortex", "ignore", "complete", "glomerulus", "sclerosed_glomerulus", "arteriole",
    "interstitium", "tubule", "other", "preserved_cortex", "scarred_cortex", "medulla",
    "other_tissue", "no_tissue", "unused",
]  # fmt: skip
_SCALE: dict[str, Any] = {
    "tiles": {"mpp", "size", "min_tissue", "normalizer"},
    "encoder": {
        *("name", "from_segmenter", "quantize"),
        *("size", "mean", "std", "pooling", "arguments"),
    },
    "cortex": True,
    "glomeruli": {
        *("point_um", "normalizer", "encoder", "size"),
        *("surroundings", "average_turns", "trained_convolutions"),
    },
}


class Tiles(Section):
    mpp: float = Field(0.5, ge=0.1, le=10, description="microns per pixel")
    size: int = Field(256, ge=32, le=1024, description="pixels per side")
    min_tissue: float = Field(0.5, gt=0, le=1, description="least share of tissue in a tile")
    normalizer: Normalizer = Field("density", description="or levelled, reinhard, macenko or none")
    keep: Literal["lossless", "lossy", "none"] = Field(
        "lossless", description="or lossy or none: how new slides' tiles are stored"
    )


def _if_given(description: str, **limits: Any) -> Any:
    """A setting that is no part of any fingerprint until it is given."""
    return Field(None, description=description, exclude_if=lambda value: value is None, **limits)


_Channels = Annotated[list[Annotated[float, Field(gt=0, le=1)]], Field(min_length=3, max_length=3)]


class Encoder(Section):
    name: str = Field(
        "resnet18.tv_in1k", description="a short name such as uni, timm's, or hf-hub:OWNER/NAME"
    )
    weights: str = Field("", description="a local file for that model, from the study's folder")
    from_segmenter: bool = Field(False, description="use a trained segmenter's ResNet-18 instead")
    # The first two editions had no such setting, and their fingerprints stand for false.
    quantize: bool = Field(
        True, exclude_if=operator.not_, description="run the default network in 8-bit integers"
    )
    size: int | None = _if_given("pixels that it takes; unset, its own", ge=32, le=1024)
    mean: _Channels | None = _if_given("of red, green and blue, from 0 to 1; unset, its own")
    std: _Channels | None = _if_given("their deviations")
    pooling: Literal["class", "mean", "class+mean"] | None = _if_given(
        "class, mean or class+mean: of a transformer's tokens"
    )
    arguments: dict[str, bool | int | float | str] | None = _if_given("for timm.create_model")


class Words(Section):
    k: int | None = Field(None, ge=2, le=100, description="words; unset, 16")
    # The first edition had no such setting, and its fingerprints stand for true.
    silhouette: bool = Field(False, exclude_if=bool, description="chooses k, if that is unset")
    sample: int = Field(20_000, ge=500, le=200_000, description="most tiles that a fit uses")
    damping: float = Field(
        0.5, ge=0, le=100, description="of what labs and scanners change; 0 is off"
    )


class Annotations(Section):
    classes: dict[str, Structure] = Field({}, description="the structure that a class name means")
    frame: Literal["slide", "scanned area", "as shown", "rescaled"] | None = _if_given(
        "or scanned area, as shown, rescaled: where that is in doubt"
    )


class Segmenter(Section):
    add_to_annotations: bool = Field(False, description="also use its finds on annotated slides")
    complete: bool = Field(False, description="annotated slides are annotated throughout")
    steps: int = Field(1500, ge=1, le=1_000_000, description="of training, each on 8 crops")
    mpp: float | None = Field(None, ge=0.1, le=10, description="of DeepLabV3+; unset, 4 or 1")
    start_from: Literal["detector", "imagenet"] = Field(
        "detector", description="the tissue model; or imagenet, for a new DeepLabV3+"
    )
    test_patients: list[str] = Field([], description="held out of training; unset, a fifth")


class Cortex(Section):
    estimate: bool = Field(True, description="where none is outlined; false counts all tissue")
    reach_um: float = Field(1000, ge=100, le=10_000, description="with a format-1 detector only")


class Glomeruli(Section):
    point_um: float = Field(240, ge=20, le=700, description="the side of a crop about a point")
    normalizer: Normalizer = Field("reinhard", description="or another of [tiles]")
    max_white: float = Field(0.2, gt=0, le=1, description="a whiter crop or patch is not fitted on")
    encoder: str = Field("", description="a timm model; unset, that of [encoder]")
    weights: str = Field("", description="a local file for that model")
    size: int = Field(
        160, ge=32, le=1024, description="pixels, unless the network has a fixed size"
    )
    surroundings: bool = Field(False, description="show the network the crop's corners too")
    average_turns: bool = Field(True, description="average over a crop's 8 turns and flips")
    damping: float = Field(
        4, ge=0, le=100, description="of what labs and scanners change; 0 is off"
    )
    clustering: Literal["kmeans", "umap"] = Field("kmeans", description="or umap, with mixtures")
    k: int | None = Field(None, ge=2, le=20, description="clusters; unset, 6, or for umap by BIC")
    dimensions: int = Field(3, ge=2, le=10, description="of the UMAP")
    per_cluster: int = Field(40, ge=5, description="for umap: fewest glomeruli to a cluster")
    restarts: int = Field(10, ge=1, le=100, description="UMAPs whose consensus is taken")
    sample: int = Field(3000, ge=50, le=8000, description="most glomeruli that a fit uses")
    trained_convolutions: int = Field(0, ge=0, description="last ones trained with the softmax")
    split: Literal["patient", "image"] = Field("patient", description="or image: what is held out")
    saliency_channels: int = Field(16, ge=0, description="that Score-CAM tries; 0 is all")


class Patches(Section):
    network: Literal["pretrained", "autoencoder"] = Field(
        "pretrained", description="that of the glomeruli; or autoencoder"
    )
    k: int = Field(10, ge=2, le=50, description="clusters")
    sample: int = Field(4000, ge=200, le=50_000, description="most patches that a fit uses")


class Report(Section):
    mpp: float = Field(1.0, ge=0.1, le=20, description="the finest zoom of the slide viewer")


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
    slides_in_flight: int | None = Field(
        None, ge=1, le=64, description="that `renal run` does at once; unset, 1, or 4 on a cluster"
    )
    hung_minutes: float | None = Field(
        None, gt=0, description="idle so long, a run is ended; unset, 5, or a day on a cluster"
    )


class Settings(Conventions):
    """Every setting, with its default."""

    methods: list[str] | None = Field(None, min_length=1, description="what to score; unset, all")
    preset: Literal["lee2022", "sato2021"] | None = Field(
        None, description="or sato2021: as in that paper"
    )
    seed: int = Field(0, ge=0, lt=2**32, description="seeds every sample and fit")
    tiles: Tiles = Field(default_factory=Tiles)
    encoder: Encoder = Field(default_factory=Encoder)
    words: Words = Field(default_factory=Words)
    annotations: Annotations = Field(default_factory=Annotations)
    segmenter: Segmenter = Field(default_factory=Segmenter)
    cortex: Cortex = Field(default_factory=Cortex)
    glomeruli: Glomeruli = Field(default_factory=Glomeruli)
    patches: Patches = Field(default_factory=Patches)
    clinical: Clinical = Field(default_factory=Clinical)
    statistics: Statistics = Field(default_factory=Statistics)
    prediction: Prediction = Field(default_factory=Prediction)
    report: Report = Field(default_factory=Report)
    review: Review = Field(default_factory=Review)
    ingest: Ingest = Field(default_factory=Ingest)
    compute: Compute = Field(default_factory=Compute)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        return _with_preset(given)

    def scale(self) -> Sections:
        """The settings that a fitted model's scores depend on. The others only steer a fit."""
        return self.model_dump(include=_SCALE)


def with_precision(scale: Sections) -> Sections:
    """A scale that is silent on its encoder's precision has it in floats."""
    return _over(scale, IN_FLOATS) if "encoder" in scale else scale


def _with_preset(given: dict[str, Any]) -> dict[str, Any]:
    return _over(given, PRESETS.get(str(given.get("preset")), {}))


def _over(given: dict[str, Any], defaults: Sections) -> dict[str, Any]:
    return given | {
        section: values | own
        for section, values in defaults.items()
        if isinstance(own := given.get(section, {}), dict)
    }


def load_settings(path: Path, defaults: Sections | None = None, edition: int = EDITION) -> Settings:
    """Read `path`, if there is such a file. What it leaves out comes from `defaults`."""
    for other in () if path.exists() else path.parent.iterdir():
        if other.name.lower() in (path.name, f"{path.name}.txt"):
            raise StudyError(f"{other.name} would not be read. Rename it {path.name}.")
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except UnicodeDecodeError as error:
        raise StudyError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise StudyError(
            f"{path.name} is not valid TOML: {error}. Write decimals with a point, text in "
            'straight "quotes", and paths with forward slashes.'
        ) from error
    return _as_of(edition, validated(_over(_with_preset(given), defaults or {}), path.name))


def validated(given: dict[str, Any], source: str) -> Settings:
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise StudyError("\n".join(f"{source}: {_explain(e)}" for e in error.errors())) from None


def _as_of(edition: int, settings: Settings) -> Settings:
    """Like any default, these are not validated: 16.0 would have another fingerprint than 16."""
    for name, defaults in EARLIER_DEFAULTS.get(edition, {}).items():
        section = getattr(settings, name)
        unset = {
            key: value for key, value in defaults.items() if key not in section.model_fields_set
        }
        settings = settings.model_copy(update={name: section.model_copy(update=unset)})
    return settings


def _explain(error: ErrorDetails) -> str:
    key = ".".join(str(part) for part in error["loc"] if isinstance(part, str) and part != "[key]")
    if error["type"] != "extra_forbidden":
        return f"{key}: {error['msg'].removeprefix('Value error, ')}.".removeprefix(": ")
    known = _keys(Settings)
    name = key.rpartition(".")[2].lower()
    alike = [other for other in known if other.rpartition(".")[2] == name]
    close = difflib.get_close_matches(key.lower(), alike, n=1, cutoff=0)
    close += difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.5)
    if not close:
        return f"{key} is not a setting. The settings are: {', '.join(known)}."
    section, _, name = close[0].rpartition(".")
    where = f"under [{section}]" if section else "at the top level"
    return f"{key} is not a setting. Did you mean {name}, {where}?"


def _keys(section: type[Section], prefix: str = "") -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        keys.append(prefix + name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                keys += _keys(kind, f"{prefix}{name}.")
    return keys
