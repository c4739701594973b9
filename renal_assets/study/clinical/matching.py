"""Give each clinical row to its biopsy, and choose each patient's index biopsy."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from renal_assets.study.clinical.records import ClinicalData, Record
from renal_assets.study.identifiers import IdMatcher, loose_key

Biopsies = Mapping[str, dt.date | None]
"""The biopsies of one patient that have slides, with their dates."""

_SAME_BIOPSY_DAYS = 14
_VISIT = re.compile(r"(redcap_)?event_name|.*(visit|time_?point).*|month|week|date|time")


def match_records(data: ClinicalData, slides: Mapping[str, Biopsies], index_rule: str) -> None:
    """Leave a record for each biopsy, spelt as slides.csv spells it."""
    matcher, by_patient = IdMatcher(slides), defaultdict(list)
    spellings: dict[str, str] = {}
    for record in data.records:
        typed = record.patient_id
        record.patient_id = matcher.match(typed) or spellings.setdefault(typed.casefold(), typed)
        by_patient[record.patient_id].append(record)
    data.records = []
    for patient, records in by_patient.items():
        if patient in slides:
            _match_patient(data, records, slides[patient], index_rule)
        data.records += _merged(records, data)
    for patient in slides.keys() - by_patient.keys():
        data.left_out[patient] = "There is no clinical row for this patient."


def _match_patient(
    data: ClinicalData, records: list[Record], biopsies: Biopsies, index_rule: str
) -> None:
    patient, dates, unplaced = records[0].patient_id, dict(biopsies), []
    kinds_of_row = {(r.biopsy_id, r.values.get("biopsy_date")) for r in records}
    for record in records:
        date = record.values.get("biopsy_date")
        if record.biopsy_id is None and date is None:
            unplaced.append(record)
        elif biopsy := _biopsy_of(record, biopsies, alone=len(kinds_of_row) == 1):
            _attach(record, biopsy, biopsies[biopsy], data)
            if isinstance(date, dt.date):
                dates[biopsy] = dates[biopsy] or date
    index = _index_of(dates, index_rule)
    if index is None:
        data.left_out[patient] = (
            f"Which biopsy is the {index_rule} cannot be told. "
            "Give each its own biopsy_date in slides.csv."
        )
        return
    for record in unplaced:
        if len(biopsies) > 1 and (doubt := record.holds.get("biopsy_date")):
            for name in record.values:
                record.hold(name, doubt)
        _attach(record, index, biopsies[index], data)
    for record in records:
        record.is_index = record.has_slides and record.biopsy_id == index
    if not any(record.is_index for record in records):
        data.left_out[patient] = (
            f"No clinical row has the biopsy_id or date of the {index_rule} biopsy in slides.csv."
        )


def _biopsy_of(record: Record, biopsies: Biopsies, alone: bool) -> str | None:
    if record.biopsy_id and (named := IdMatcher(biopsies).match(record.biopsy_id)):
        return named
    date = record.values.get("biopsy_date")
    if isinstance(date, dt.date) and any(biopsies.values()):
        gaps = sorted((abs((date - day).days), name) for name, day in biopsies.items() if day)
        tied = len(gaps) > 1 and gaps[0][0] == gaps[1][0]
        return gaps[0][1] if gaps[0][0] <= _SAME_BIOPSY_DAYS and not tied else None
    # A biopsy that slides.csv does not name has its patient's id.
    only, *others = biopsies
    unnamed = record.biopsy_id is None or only == record.patient_id
    return only if alone and unnamed and not others else None


def _attach(record: Record, biopsy: str, date: dt.date | None, data: ClinicalData) -> None:
    record.biopsy_id, record.has_slides = biopsy, True
    own = record.values.get("biopsy_date")
    if date and isinstance(own, dt.date) and abs((own - date).days) > _SAME_BIOPSY_DAYS:
        message = f"{record.where}, column biopsy_date: slides.csv has another date. Correct one."
        record.hold("biopsy_date", message)
        data.problems.append(message)
    elif date:
        record.values["biopsy_date"] = date
        record.holds.pop("biopsy_date", None)


def _index_of(dates: Biopsies, rule: str) -> str | None:
    if len(dates) == 1:
        return next(iter(dates))
    if not all(dates.values()):
        return None
    order = sorted(dates, key=lambda name: dates[name] or dt.date.min, reverse=rule == "last")
    return None if dates[order[0]] == dates[order[1]] else order[0]


def _merged(records: Iterable[Record], data: ClinicalData) -> list[Record]:
    """Rows of one biopsy become one, with the values on which they differ held.

    A blank contradicts nothing, unless the rows are of different visits.
    """
    kept: dict[object, Record] = {}
    for record in records:
        key = loose_key(record.biopsy_id) if record.biopsy_id else record.values.get("biopsy_date")
        first = kept.setdefault((record.has_slides, key), record)
        if first is record:
            continue
        names = [name for name in record.values if not name.startswith("redcap_repeat")]
        differing = [
            n for n in names if first.values.get(n) != record.values[n] or n in record.holds
        ]
        if not (visits := list(filter(_VISIT.fullmatch, differing))):
            for name in [n for n in differing if n not in {*first.holds, *record.holds}]:
                if None in (first.values.get(name), record.values[name]):
                    first.values[name] = (
                        record.values[name]
                        if first.values.get(name) is None
                        else first.values[name]
                    )
                    differing.remove(name)
        if differing:
            headers = ", ".join(data.columns[n].header or n for n in differing if n in data.columns)
            message = (
                f"{record.where}, column {headers}: {first.where} says otherwise of the same "
                "patient. Keep one row, or tell the biopsies apart by biopsy_id or biopsy_date."
            )
            for name in visits[:1]:
                message += f' Or pick the biopsy\'s visit: rows.{name} = "VISIT" under [clinical].'
            data.problems.append(message)
            for name in differing:
                first.hold(name, message)
    return list(kept.values())
