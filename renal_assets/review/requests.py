"""What a page may ask for. None of it is a path."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

_Line = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f]*$")
]
_Coordinate = Annotated[float, Field(gt=-1e7, lt=1e7)]


class Request(BaseModel):
    """`version` is that of what the page shows."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    who: Annotated[_Line, StringConstraints(min_length=1)]
    version: _Line


class SlideEdit(Request):
    """`points` and `radius` are in level-0 pixels. `glomerulus` is an id that the page has."""

    action: Literal["glomerulus", "add", "paint", "reviewed", "exclude", "include", "undo"]
    glomerulus: _Line = ""
    structure: Literal[
        "glomerulus", "sclerosed_glomerulus", "other", "cortex", "medulla", "other_tissue"
    ] = "glomerulus"
    points: list[tuple[_Coordinate, _Coordinate]] = Field([], max_length=2000)
    radius: float = Field(1, gt=0, lt=1e5)
    reason: _Line = ""


class NameEdit(Request):
    action: Literal["name", "undo"]
    name: _Line = ""
    artefact: bool = False


class Rating(Request):
    action: Literal["start", "rate", "undo"]
    image: int = Field(0, ge=0)
    label: _Line = ""
