"""names.csv: what the user calls a model's words and clusters."""

from pathlib import Path

from pydantic import BaseModel

from renal_assets.errors import BadInputError
from renal_assets.features import as_stored
from renal_assets.study.cells import answer, parse_each
from renal_assets.study.conventions import Conventions
from renal_assets.study.sheets import find_sheet, read_sheet


class Name(BaseModel):
    name: str | None = None
    artefact: bool = False


def read_names(
    root: Path, conventions: Conventions
) -> tuple[dict[str, dict[str, Name]], list[str]]:
    """By model id and feature, and any notices. A blank row takes away a name that was carried."""
    path = find_sheet(root, "names")
    if path is None:
        return {}, []
    sheet = read_sheet(path, ["model_id"], conventions)
    spellings = (["model_id"], ["feature"], ["name", "label"], ["artefact", "artifact"])
    headers = [sheet.find(own) for own in spellings]
    if headers[1] is None or not any(headers[2:]):
        raise BadInputError(f"{sheet.name} needs the columns model_id, feature, name and artefact.")
    models, features, texts, marks = (
        sheet.columns.get(h or "", [""] * len(sheet.row_numbers)) for h in headers
    )
    artefacts = parse_each(marks, answer)
    for index, reason in artefacts.problems.items():
        raise BadInputError(f"{sheet.where(index, 'artefact')}: {reason}")
    names: dict[str, dict[str, Name]] = {}
    for index, (model, typed, text) in enumerate(zip(models, features, texts, strict=True)):
        name = Name(name=text or None, artefact=bool(artefacts.values[index]))
        feature = as_stored(typed)
        if name.artefact and not feature.startswith("word_"):
            raise BadInputError(
                f"{sheet.where(index, 'artefact')}: only a word can be an artefact."
            )
        own = names.setdefault(model.lower(), {})
        if own.get(feature, Name()) == Name():
            own[feature] = name
        elif name not in (own[feature], Name()):
            raise BadInputError(
                f"{sheet.where(index, 'feature')}: an earlier row says otherwise. Keep one."
            )
    return names, sheet.notices
