"""Who is in the statistics, and what they are like."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from renal_assets.methods.clinical.outputs import BASELINE, COHORT, PATIENTS, sql_type
from renal_assets.methods.clinical.patients import PROTEINURIA, Cohort, Patient, StainCohort
from renal_assets.statistics.descriptives import describe
from renal_assets.statistics.variables import Row
from renal_assets.study.clinical.records import ClinicalData, find_column, variable_name
from renal_assets.study.settings import Settings
from renal_assets.study.stains import UNSPECIFIED

Key = tuple[str, str, str]
"""Patient, biopsy and stain."""
_NOT_SCORED = "The index biopsy has no scored slide of this stain."


@dataclass(frozen=True)
class Biopsies:
    """What the slides say of each key.

    Attributes:
        sites: For every key with a slide. The patient is "" for a slide that is given to none.
        unscored: Why it has no scores, should it have none.
    """

    scores: Mapping[Key, list[Row]]
    sites: Mapping[Key, Collection[str]]
    flagged: Collection[Key] = ()
    unscored: Mapping[Key, str] = field(default_factory=dict)


def by_biopsy(scores: Iterable[Row]) -> dict[Key, list[Row]]:
    found = defaultdict(list)
    for row in scores:
        found[row["patient_id"], row["biopsy_id"], row["stain"]].append(row)
    return dict(found)


def enrol(
    data: ClinicalData, biopsies: Biopsies, settings: Settings
) -> tuple[Cohort, dict[str, pa.Table]]:
    """The cohort, and the tables that describe it."""
    cohort = Cohort()
    rows = list(_enrol(cohort, data, biopsies, _logged(data, settings)))
    baseline = [
        row | {"stain": name}
        for name, own in cohort.with_all_stains().items()
        for row in describe(own.clinical(), own.variables())
    ]
    tables = {COHORT.name: COHORT.of_rows(rows), BASELINE.name: BASELINE.of_rows(baseline)}
    return cohort, tables | {PATIENTS.name: _wide(cohort)}


def _logged(data: ClinicalData, settings: Settings) -> list[str]:
    if (declared := settings.statistics.log) is not None:
        return [own.name for typed in declared if (own := find_column(data.columns, typed))]
    negative = {
        n for r in data.records for n, v in r.values.items() if isinstance(v, float) and v < 0
    }
    return [
        name
        for name, column in data.columns.items()
        if column.kind == "continuous" and PROTEINURIA.fullmatch(name) and name not in negative
    ]


def _enrol(
    cohort: Cohort, data: ClinicalData, biopsies: Biopsies, logged: list[str]
) -> Iterator[Row]:
    """Fill `cohort`, and give the rows that say who is in it."""
    index = {record.patient_id: record for record in data.records if record.is_index}
    tested = [name for name, column in data.columns.items() if column.kind not in ("date", "text")]
    keys: dict[tuple[str, str], list[Key]] = defaultdict(list)
    for key in sorted({*biopsies.sites, *biopsies.unscored}):
        if key[0]:
            keys[key[::2]].append(key)
        elif key in biopsies.sites:
            reason = "slides.csv gives this slide to no patient."
            yield {"biopsy_id": key[1], "stain": key[2], "included": False, "reason": reason}
    for (patient, stain), own_keys in sorted(keys.items()):
        row: Row = {"patient_id": patient, "stain": stain, "included": False}
        if (record := index.get(patient)) is None:
            is_scored = any(key in biopsies.scores for key in own_keys)
            reasons = [None if is_scored else biopsies.unscored.get(own_keys[0])]
            yield row | {"reason": " ".join(filter(None, [*reasons, data.left_out.get(patient)]))}
            continue
        key, row["biopsy_id"] = (patient, record.biopsy_id or "", stain), record.biopsy_id
        if key not in biopsies.scores:
            yield row | {"reason": biopsies.unscored.get(key, _NOT_SCORED)}
            continue
        own = cohort.stains.setdefault(stain, StainCohort(columns=data.columns, logged=logged))
        values: Row = record.values
        by_method: dict[str, dict[str, float]] = {}
        for score in (scores := biopsies.scores[key]):
            by_method.setdefault(score["method"], {})[score["feature"]] = score["score"]
            if score["source"]:
                own.sourced = sorted({*own.sourced, score["method"]})
            own.model_ids[score["method"]] = score["model_id"]
        own.patients[patient] = Patient(
            biopsy_id=key[1],
            site=" + ".join(sorted(biopsies.sites[key])) or values.get("site"),
            source=next(filter(None, (score["source"] for score in scores)), None),
            flagged=key in biopsies.flagged,
            scores=by_method,
            values={name: values.get(name) for name in tested},
            holds=record.holds,
            gaps=record.gaps,
            course=record.course,
            is_cut_short=record.is_cut_short,
        )
        yield row | {"included": True, "flagged": key in biopsies.flagged}
    with_slides = {patient for patient, _ in keys}
    for patient in sorted({record.patient_id for record in data.records} - with_slides):
        yield {"patient_id": patient, "included": False, "reason": "The patient has no slide."}


def _wide(cohort: Cohort) -> pa.Table:
    if not (everyone := cohort.everyone()):
        return PATIENTS.of_rows([])
    known = {n: c for n, c in everyone.columns.items() if c.kind not in ("date", "text")}
    columns = {name: (sql_type(column), f"From {column.source}.") for name, column in known.items()}
    rows = {
        id_: own.values | {"patient_id": id_, "biopsy_id": own.biopsy_id}
        for id_, own in everyone.patients.items()
    }
    for stain, own in cohort.stains.items():
        prefix = "" if stain == UNSPECIFIED else stain.replace("&", "")
        for method in own.model_ids:
            for feature, scores in own.scores(method).items():
                name = variable_name(f"{prefix} {feature}")
                while name in columns or name in PATIENTS.columns:
                    name += "_score"
                columns[name] = ("DOUBLE", f"The score {feature} of the stain {stain}.")
                for id_, score in scores.items():
                    rows[id_][name] = score
    return PATIENTS.extended(columns).of_rows(list(rows.values()))
