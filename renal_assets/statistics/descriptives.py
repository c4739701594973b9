"""The baseline-characteristics table."""

from collections.abc import Iterator, Sequence

import pandas as pd

from renal_assets.statistics.variables import Variable


def describe(patients: pd.DataFrame, variables: Sequence[Variable]) -> Iterator[dict[str, object]]:
    """A row for each continuous variable, and one for each level of any other."""
    for variable in variables:
        if variable.blocked:
            yield {"variable": variable.name, "reason": variable.blocked}
            continue
        values = patients[variable.name].dropna()
        row = {
            "variable": variable.name,
            "n": len(values),
            "n_missing": len(patients) - len(values),
        }
        if values.empty:
            yield row | {"reason": "No patient has a value."}
        elif variable.kind == "continuous":
            quartiles = zip(("q1", "median", "q3"), values.quantile([0.25, 0.5, 0.75]), strict=True)
            yield row | {"mean": values.mean(), "sd": values.std()} | dict(quartiles)
        else:
            counts = values.value_counts()
            for level in variable.levels:
                count = int(counts.get(level, 0))
                yield row | {"level": level, "count": count, "percent": 100 * count / len(values)}
