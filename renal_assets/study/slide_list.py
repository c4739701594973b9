"""slides.csv: whose each slide is, and what its file does not say."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from renal_assets.errors import BadInputError
from renal_assets.study.cells import (
    Parsed,
    answer,
    date_parser_for,
    number_parser,
    parse_dates,
    parse_each,
)
from renal_assets.study.conventions import Conventions
from renal_assets.study.discovery import slide_id_of
from renal_assets.study.identifiers import IdMatcher, loose_key
from renal_assets.study.sheets import Sheet, find_sheet, header_key, read_sheet
from renal_assets.study.stains import UNSPECIFIED, stain_name

T = TypeVar("T")

HEADERS = {
    "slide_id": ("slide_id", "slide", "file", "filename"),
    "patient_id": ("patient_id", "patient", "subject_id", "participant_id"),
    "biopsy_id": ("biopsy_id", "biopsy"),
    "biopsy_date": ("biopsy_date", "date_of_biopsy", "bx_date"),
    "stain": ("stain", "staining"),
    "mpp": ("mpp", "microns_per_pixel", "mpp (µm/px)"),
    "site": ("site", "centre", "center"),
    "scanner": ("scanner",),
    "exclude": ("exclude", "excluded"),
}


class SlideDetails(BaseModel):
    """A slide's row. A biopsy is known by `patient_id` and `biopsy_id` together.

    A slide that `awaits_row` is not in a list that gives stains, so its own is not known.
    """

    patient_id: str | None
    biopsy_id: str
    biopsy_date: str | None = None
    stain: str = UNSPECIFIED
    mpp: float | None = None
    site: str | None = None
    scanner: str | None = None
    exclude: bool = False
    awaits_row: bool = False

    @property
    def is_set_aside(self) -> bool:
        return self.exclude or self.awaits_row


def read_slide_list(
    root: Path, slide_ids: Collection[str], conventions: Conventions
) -> tuple[dict[str, SlideDetails], list[str]]:
    """The details of each of `slide_ids`, and notices about what did not match.

    Raises:
        BadInputError: The list is ambiguous. The message names no patient.
    """
    path = find_sheet(root, "slides")
    if path is None:
        return {name: SlideDetails(patient_id=name, biopsy_id=name) for name in slide_ids}, []
    sheet = read_sheet(path, HEADERS["slide_id"], conventions)
    notices = [*sheet.notices, *_unused_columns(sheet)]
    for name in ("slide_id", "patient_id", "biopsy_id"):
        if header := sheet.find(HEADERS[name]):
            sheet.require_whole_ids(header)
    matcher = IdMatcher(slide_ids)
    typed = _column(sheet, "slide_id", str)
    names = [
        matcher.match(text) or matcher.match(slide_id_of(re.split(r"[/\\]", text)[-1])) or text
        for text in (cell or "" for cell in typed)
    ]
    listed: dict[str, SlideDetails] = {}
    rows = _rows(sheet, names)
    for index, (name, row) in enumerate(zip(names, rows, strict=True)):
        if name not in slide_ids:
            notices.append(f"{sheet.name}, row {sheet.row_numbers[index]}: no such slide file.")
        elif listed.setdefault(name, row) != row:
            raise BadInputError(
                f"{sheet.where(index, 'slide_id')}: an earlier row says otherwise of this slide. "
                "Keep one."
            )
    awaits = bool(sheet.find(HEADERS["stain"])) and {row.stain for row in rows} != {UNSPECIFIED}
    unlisted = {n: SlideDetails(patient_id=None, biopsy_id=n, awaits_row=awaits) for n in slide_ids}
    return unlisted | listed, notices


def _rows(sheet: Sheet, names: list[str]) -> list[SlideDetails]:
    has_patients = sheet.find(HEADERS["patient_id"]) is not None
    patients: list[str | None] = _one_spelling(sheet, "patient_id") if has_patients else [*names]
    date_cells = sheet.columns.get(sheet.find(HEADERS["biopsy_date"]) or "", [""] * len(names))
    date = date_parser_for(date_cells, sheet.conventions.date_order)
    days = _required(sheet, "biopsy_date", parse_dates(date_cells, date, sheet))
    dates = [day.isoformat() if day else None for day in days]
    biopsies = _biopsies(sheet, names, patients, _one_spelling(sheet, "biopsy_id"), dates)
    return [
        SlideDetails(
            patient_id=patient,
            biopsy_id=biopsy,
            biopsy_date=date,
            stain=stain or UNSPECIFIED,
            mpp=mpp,
            site=site,
            scanner=scanner,
            exclude=bool(exclude),
        )
        for patient, (biopsy, date), stain, mpp, site, scanner, exclude in zip(
            patients,
            biopsies,
            _column(sheet, "stain", stain_name),
            _column(sheet, "mpp", number_parser(sheet)),
            _one_spelling(sheet, "site"),
            _one_spelling(sheet, "scanner"),
            _column(sheet, "exclude", answer),
            strict=True,
        )
    ]


def _biopsies(
    sheet: Sheet,
    names: list[str],
    patients: list[str | None],
    given: list[str | None],
    dates: list[str | None],
) -> list[tuple[str, str | None]]:
    """Each row's biopsy and its date. With no biopsy_id, a patient's slides go by their date."""
    result = [(given[index] or name, dates[index]) for index, name in enumerate(names)]
    by_patient = defaultdict(list)
    for index, patient in enumerate(patients):
        if patient is not None:
            by_patient[patient].append(index)
    for patient, rows in by_patient.items():
        column, keys = (
            ("biopsy_id", given) if any(given[i] for i in rows) else ("biopsy_date", dates)
        )
        several = len({keys[i] for i in rows}) > 1
        for index in rows:
            if several and keys[index] is None:
                raise BadInputError(
                    f"{sheet.where(index, column)}: this is blank, but the patient's other slides "
                    "have one, so the slide's biopsy cannot be told. Fill it in."
                )
            same = {dates[i] for i in rows if keys[i] == keys[index]} - {None}
            if len(same) > 1:
                raise BadInputError(
                    f"{sheet.where(index, 'biopsy_date')}: this biopsy has another date in another "
                    "row. Correct the date or the biopsy_id."
                )
            biopsy = given[index] or (f"{patient}_{dates[index]}" if several else patient)
            result[index] = biopsy, next(iter(same), None)
    return result


def _column(sheet: Sheet, name: str, parse: Callable[[str], T]) -> list[T | None]:
    header = sheet.find(HEADERS[name])
    if header is None:
        return [None] * len(sheet.row_numbers)
    return _required(sheet, name, parse_each(sheet.columns[header], parse))


def _required(sheet: Sheet, name: str, parsed: Parsed[T]) -> list[T | None]:
    for index, reason in parsed.problems.items():
        raise BadInputError(f"{sheet.where(index, sheet.find(HEADERS[name]) or name)}: {reason}")
    return parsed.values


def _one_spelling(sheet: Sheet, name: str) -> list[str | None]:
    """Ids that differ only in case are one. Those that differ in leading zeros may not be."""
    values = _column(sheet, name, str)
    spellings: dict[str, str] = {}
    for index, value in sorted(enumerate(values), key=lambda row: row[1] or ""):
        if value and spellings.setdefault(loose_key(value), value).casefold() != value.casefold():
            raise BadInputError(
                f"{sheet.where(index, name)}: another row has this number with other leading "
                "zeros. Write them alike, or give them different ids."
            )
    return [value and spellings[loose_key(value)] for value in values]


def _unused_columns(sheet: Sheet) -> list[str]:
    used = {name: sheet.find(spellings) for name, spellings in HEADERS.items()}
    absent = {header_key(name): name for name, header in used.items() if header is None}
    unused = [header for header in sheet.columns if header not in used.values()]
    for header in unused:
        for key in difflib.get_close_matches(header_key(header), absent, n=1, cutoff=0.8):
            raise BadInputError(
                f"{sheet.name} has a column {header}. If that is {absent[key]}, rename it so; "
                f"if not, add an empty {absent[key]} column."
            )
    if unused and used["patient_id"] is None:
        raise BadInputError(
            f"{sheet.name} has no patient_id column. Rename the one that names the patient "
            f"(not used: {', '.join(unused)}), or add one."
        )
    advice = " If it is the day of the biopsy, call it biopsy_date." * (not used["biopsy_date"])
    return [
        f"{sheet.name}: the column {header} is not used.{advice * ('date' in header_key(header))}"
        for header in unused
    ]
