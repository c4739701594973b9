"""The units of the columns that have a meaning."""

from renal_assets.statistics.kidney_function import UMOL_PER_MG_DL
from renal_assets.study.clinical.records import variable_name
from renal_assets.study.table_files import UNIT_IN_BRACKETS


def _spelt(**factors: float) -> dict[str, float]:
    return {unit: factor for units, factor in factors.items() for unit in units.split("_")}


_RATIOS = _spelt(gg_mgmg=1, mgg_ugmg_mcgmg=1e-3, mgmmol_gmol=0.00884, gmmol=8.84)
_PER_CREATININE = {
    unit + of: factor
    for unit, factor in _RATIOS.items()
    for of in ("", "cr", "cre", "creat", "creatinine")
}
_EGFR = {
    f"ml{per}{time}{per}{area}": factor
    for per in ("", "per")
    for time, factor in (("min", 1.0), ("s", 60.0))
    for area in ("", "173", "173m", "173m2", "173sqm")
} | {"mlminper173m2": 1.0}
UNITS: dict[str, dict[str, float]] = {
    "age": _spelt(years_year_yrs_yr_y=1, months=1 / 12),
    "creatinine": _spelt(
        mgdl_mg100ml_mgperdl=1,
        mgl=0.1,
        umoll_micromoll_mcmoll_umolperl_umol_um=1 / UMOL_PER_MG_DL,
        mmoll=1000 / UMOL_PER_MG_DL,
    ),
    "egfr": _EGFR,
    "egfr_one_year": _EGFR,
    "urine_protein": {
        mass + day: factor
        for mass, factor in (("g", 1.0), ("mg", 1e-3))
        for day in ("day", "d", "perday", "24h", "24hr", "24hrs", "24hours")
    },
    "upcr": _PER_CREATININE,
    "uacr": {unit: 1000 * factor for unit, factor in _PER_CREATININE.items()},
}
"""By role and unit, the factor that gives years, mg/dL, g/day, g/g or, for albumin, mg/g."""


def letters(text: str) -> str:
    return variable_name(text).replace("_", "")


def unit_in(header: str, role: str) -> str | None:
    """The unit that the header ends in: a known one, or whatever in brackets looks like one."""
    if (found := UNIT_IN_BRACKETS.search(header)) and (
        "/" in found[1] or found[1] in ("days", "weeks")
    ):
        return letters(found[1])
    # "mg/g" ends in both mgg and gg, and "serum" in um.
    words = variable_name(header).split("_")
    endings = {"".join(words[start:]) for start in range(1, len(words))}
    ends = [unit for unit in UNITS.get(role, ()) if letters(header).endswith(unit)]
    known = [unit for unit in ends if len(unit) > 2 or unit in endings]
    return max(known, key=len, default=None)
