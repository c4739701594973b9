"""One file that carries a study's models to another: a zip of safetensors, with a manifest."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, StringConstraints, ValidationError

from renal_assets.errors import BadInputError
from renal_assets.results.files import write_atomically
from renal_assets.results.fingerprints import bytes_digest
from renal_assets.results.models import FORMAT, ModelCard

MAX_BYTES, _MAX_MANIFEST_BYTES = 1_000_000_000, 10_000_000
_MANIFEST = "manifest.json"
Kind = Annotated[str, StringConstraints(pattern=r"^[a-z_]{1,40}$")]


class _Header(BaseModel):
    product: Literal["renal-assets"]
    format: int


class CarriedSet(BaseModel):
    """One stain's models by kind, and the settings that their scores depend on."""

    cards: dict[Kind, ModelCard]
    scale: dict[str, dict[str, Any]]


class _Manifest(_Header):
    stains: dict[str, CarriedSet]


@dataclass(frozen=True)
class ModelFile:
    """`data` holds each model's bytes by its id."""

    stains: dict[str, CarriedSet]
    data: dict[str, bytes]

    def write(self, path: Path) -> None:
        manifest = _Manifest(product="renal-assets", format=FORMAT, stains=self.stains)
        members = {_MANIFEST: manifest.model_dump_json(indent=1).encode()}
        members |= {f"{model_id}.safetensors": data for model_id, data in self.data.items()}
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, data in members.items():
                archive.writestr(zipfile.ZipInfo(name), data)
        write_atomically(path, buffer.getvalue(), durable=True)


def read_model_file(path: Path) -> ModelFile:
    """Nothing in it is run or unpacked, and each model must hash to its id."""
    try:
        with path.open("rb") as stream:
            return _read(stream, path.stat().st_size)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError) as error:
        cause = "its manifest is not valid" if isinstance(error, ValidationError) else error
        raise BadInputError(
            f"{path.name} is damaged, or is no file of `renal model export`: {cause}. Copy it "
            "again."
        ) from error


def _read(stream: io.BufferedReader, size: int) -> ModelFile:
    too_large = BadInputError(f"A model file is limited to {MAX_BYTES / 1e9:g} GB, unpacked.")
    if size > MAX_BYTES:
        raise too_large
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise too_large

        def member(name: str, limit: int) -> bytes:
            with archive.open(name) as packed:
                return packed.read(min(limit, archive.getinfo(name).file_size + 1))

        text = member(_MANIFEST, _MAX_MANIFEST_BYTES)
        if (stated := _Header.model_validate_json(text).format) > FORMAT:
            raise BadInputError(
                f"The model file has format {stated}, and this release reads up to {FORMAT}. "
                "Upgrade renal-assets."
            )
        stains = _Manifest.model_validate_json(text).stains
        ids = {card.model_id for own in stains.values() for card in own.cards.values()}
        data = {model_id: member(f"{model_id}.safetensors", MAX_BYTES) for model_id in ids}
    for model_id, content in data.items():
        if bytes_digest(content) != model_id:
            raise ValueError(f"model {model_id} does not match its checksum")
    if not ids or any(k != c.kind for own in stains.values() for k, c in own.cards.items()):
        raise ValueError("its manifest does not list its models")
    return ModelFile(stains, data)
