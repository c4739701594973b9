"""Clinical data once it has been read."""

import datetime as dt
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from renal_assets.statistics.variables import Kind

Value = float | str | dt.date | None
ColumnKind = Kind | Literal["date", "text"]
ENDPOINT = "kidney_event_years", "kidney_event"
ENDINGS = "censored", "progression", "death"
KFRE = {"kfre_2y": 2, "kfre_5y": 5}


class MissingError(Exception):
    """A value cannot be derived for this patient, through no fault of the files. It says why."""


class HeldError(Exception):
    """A value is needed that cannot be used. The message says where it is, and the fix."""


@dataclass(frozen=True)
class Column:
    """A variable. Dates and text are kept, but not tested."""

    name: str
    kind: ColumnKind
    source: str
    header: str | None = None
    levels: tuple[str, ...] = ()
    unit: str | None = None


@dataclass
class Record:
    """One biopsy's values by variable. `holds` has the message for each that cannot be used.

    `gaps` says why a derived value is missing. `course` has the eGFR values for a mixed model.
    """

    patient_id: str
    biopsy_id: str | None = None
    values: dict[str, Value] = field(default_factory=dict)
    holds: dict[str, str] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)
    course: list[tuple[float, float]] = field(default_factory=list)
    is_cut_short: bool = False
    where: str = ""
    has_slides: bool = False
    is_index: bool = False

    def get(self, name: str) -> Any:
        if name in self.holds:
            raise HeldError(self.holds[name])
        return self.values.get(name)

    def hold(self, name: str, message: str) -> None:
        self.values[name] = None
        self.holds.setdefault(name, message)


@dataclass
class ClinicalData:
    """All that was read.

    Attributes:
        problems: What must be mended. They name no patient and quote no value.
        notices: What the user should know, with the same care.
        left_out: For each patient with slides who cannot be analysed, why.
    """

    columns: dict[str, Column] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)


def variable_name(header: str) -> str:
    """A header as a name that SQL takes without quotes."""
    text = (
        unicodedata.normalize("NFKC", header).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    )
    return re.sub(r"[\W_]+", "_", text).strip("_") or "variable"


def find_column(columns: Mapping[str, Column], typed: str) -> Column | None:
    """The column that a setting means, by its header or by its name."""
    by_header = (column for column in columns.values() if column.header == typed)
    loosely = (
        c for c in columns.values() if c.header and variable_name(c.header) == variable_name(typed)
    )
    return next(by_header, None) or columns.get(variable_name(typed)) or next(loosely, None)
