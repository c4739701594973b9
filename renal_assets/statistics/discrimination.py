"""AUC, C-index and R², each with every patient's influence, from which its interval comes."""

from dataclasses import dataclass

import numpy as np

from renal_assets.statistics.design import Flags, Floats

_Z = 1.959963984540054
_PAIRS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Measure:
    """The squares of `influence` add up to the variance. It lies from `floor` to `ceiling`."""

    estimate: float
    influence: Floats
    floor: float = 0
    ceiling: float = 1

    def __sub__(self, other: "Measure") -> "Measure":
        """The gain over another model of the same patients."""
        reach = self.ceiling - self.floor
        return Measure(
            self.estimate - other.estimate, self.influence - other.influence, -reach, reach
        )

    def interval(self) -> tuple[float, float | None, float | None]:
        """With 95% limits, unless the variance is zero, which would claim certainty."""
        if (margin := _Z * float(np.linalg.norm(self.influence))) < 1e-12:
            return self.estimate, None, None
        low, high = self.estimate - margin, self.estimate + margin
        return self.estimate, max(self.floor, low), min(self.ceiling, high)


def auc(truth: Flags, score: Floats, weights: Floats | None = None) -> Measure:
    """Of a `score` that is higher where `truth` is. Its variance is DeLong's (1988)."""
    weights = np.ones(len(truth)) if weights is None else weights
    place = np.unique(score, return_inverse=True)[1]
    shares = [weights * own / weights[own].sum() for own in (truth, ~truth)]
    cases, controls = (np.bincount(place, share) for share in shares)
    beaten, beating = controls.cumsum() - controls / 2, 1 - cases.cumsum() + cases / 2
    estimate, influence = float(cases @ beaten), np.zeros(len(truth))
    for share, right in zip(shares, (beaten, beating), strict=True):
        count = np.count_nonzero(share)
        influence += share * (right[place] - estimate) * np.sqrt(count / (count - 1))
    return Measure(round(estimate, 13), influence)


def concordance(time: Floats, event: Flags, score: Floats) -> Measure:
    """Harrell's C of a `score` that is higher where the event comes sooner."""
    right, pairs, failures = np.zeros(len(time)), np.zeros(len(time)), np.flatnonzero(event)
    for own in np.array_split(failures, 1 + len(failures) * len(time) // _PAIRS_AT_ONCE):
        outlived = (time > time[own, None]) | ((time == time[own, None]) & ~event)
        ordered = outlived * (1 + np.sign(score[own, None] - score)) / 2
        for total, table in ((pairs, outlived), (right, ordered)):
            total += table.sum(axis=0)
            total[own] += table.sum(axis=1)
    estimate = float(right.sum() / pairs.sum())
    return Measure(estimate, (right - estimate * pairs) / (pairs.sum() / 2))


def explained_variance(values: Floats, predicted: Floats) -> Measure:
    """One less the squared error over the variance, which is under 0 if the mean does better."""
    errors, spread = (values - predicted) ** 2, (values - values.mean()) ** 2
    left = errors.sum() / spread.sum()
    return Measure(float(1 - left), (left * spread - errors) / spread.sum(), -np.inf)
