"""A study's review/ folder: what was decided in the browser. The user's own files stay apart."""

from pathlib import Path

from pydantic import BaseModel

from renal_assets.errors import BadInputError
from renal_assets.study.names import Name

FOLDER = "review"
_EXCLUDED = ".excluded.txt"


class ReviewNote(BaseModel):
    """What a file that was edited in the report says of itself.

    Attributes:
        adds_to_finds: The tissue model's other glomeruli count too, but for those marked Other.
        base: The digest of the user's own annotation file, when this one was made from it.
    """

    adds_to_finds: bool
    base: str | None
    reviewed_by: str | None = None
    edited_by: str = ""
    edited_at: str = ""


class NamedFeature(Name):
    model_id: str
    feature: str


class ReviewFolder:
    def __init__(self, study_root: Path) -> None:
        self.root = study_root / FOLDER
        self.stamp = self.root / ".changed"

    def outlines(self, slide_id: str) -> Path:
        """They take the place of the slide's annotation file, of which they start as a copy."""
        return self.root / f"{slide_id}.geojson"

    def exclusion(self, slide_id: str) -> Path:
        """It holds the reason."""
        return self.root / f"{slide_id}{_EXCLUDED}"

    def name(self, model_id: str, feature: str) -> Path:
        return self.root / "names" / f"{model_id}-{feature}.json"

    def ratings(self, model_id: str) -> Path:
        return self.root / "ratings" / model_id

    def files(self) -> set[Path]:
        return set(self.root.iterdir()) if self.root.is_dir() else set()

    def last_change(self) -> float:
        return self.stamp.stat().st_mtime if self.stamp.exists() else 0

    def with_names(self, names: dict[str, dict[str, Name]]) -> list[str]:
        """Put the names that were given here over those of names.csv. Says where they differ."""
        notices = []
        for path in sorted(self.root.glob("names/[!.]*.json")):
            try:
                given = NamedFeature.model_validate_json(path.read_bytes())
            except ValueError as error:
                raise BadInputError(f"{FOLDER}/names/{path.name} is damaged. Delete it.") from error
            own, name = names.setdefault(given.model_id, {}), Name(**given.model_dump())
            if own.get(given.feature, Name()) not in (Name(), name):
                notices.append(
                    f"names.csv: {given.feature} was named otherwise in the report, which stands."
                )
            own[given.feature] = name
        return notices
