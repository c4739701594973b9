"""The files of a blinded review: one draw of images for a model, and each rater's labels."""

from pydantic import BaseModel, Field

DRAW, RATERS = "draw.json", "raters"


class DrawnImage(BaseModel):
    """`x` and `y` are its centre in level-0 pixels, where it has one."""

    slide_id: str
    cluster: int
    x: float | None
    y: float | None


class Draw(BaseModel):
    """Made once, so that every rater has the same images and the same labels to choose from."""

    stain: str
    method: str
    labels: list[str]
    images: list[DrawnImage]


class Rater(BaseModel):
    """`labels` is by an image's place in the draw."""

    name: str
    labels: dict[int, str] = Field(default_factory=dict)
