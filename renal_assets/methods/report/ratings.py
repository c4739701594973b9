"""What the blinded raters made of each cluster, and how far they agree."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from statsmodels.stats.inter_rater import aggregate_raters, cohens_kappa, fleiss_kappa, to_table
from statsmodels.stats.proportion import proportion_confint

from renal_assets.features import numbered
from renal_assets.methods.report.outputs import AGREEMENT, MAKEUP, RATINGS, rating_files
from renal_assets.results.files import read_irreplaceable
from renal_assets.results.store import Receipt
from renal_assets.statistics.variables import Row
from renal_assets.steps.state import StudyState
from renal_assets.study.ratings import Draw, Rater

_PREFIXES = {"words": "word", "glomeruli": "cluster"}


def tabulate_ratings(state: StudyState, folder: Path) -> Receipt:
    ratings, makeup, agreement = list[Row](), list[Row](), list[Row]()
    for model_id, (path, *others) in rating_files(state).items():
        draw = read_irreplaceable(path, Draw)
        raters = sorted((read_irreplaceable(own, Rater) for own in others), key=lambda r: r.name)
        shared = {"model_id": model_id, "stain": draw.stain, "method": draw.method}
        own = [
            shared
            | draw.images[image].model_dump(exclude={"cluster"})
            | {"feature": numbered(_PREFIXES[draw.method], draw.images[image].cluster - 1)}
            | {"image": image, "rater": rater.name, "label": label}
            for rater in raters
            for image, label in sorted(rater.labels.items())
        ]
        ratings += own
        makeup += [shared | row for row in _makeup(own)]
        agreement += [shared | row for row in _agreement(raters)]
    for table, rows in ((RATINGS, ratings), (MAKEUP, makeup), (AGREEMENT, agreement)):
        table.write_rows(folder, rows)
    return Receipt(facts={"n_ratings": len(ratings)})


def _makeup(ratings: list[Row]) -> Iterator[Row]:
    """An image counts once, shared among its raters' labels."""
    raters = Counter(row["image"] for row in ratings)
    for feature in sorted({row["feature"] for row in ratings}):
        own, votes = [row for row in ratings if row["feature"] == feature], dict[str, float]()
        for row in own:
            votes[row["label"]] = votes.get(row["label"], 0) + 1 / raters[row["image"]]
        images = len({row["image"] for row in own})
        for label, count in sorted(votes.items(), key=lambda pair: (-pair[1], pair[0])):
            low, high = proportion_confint(min(count, images), images, method="wilson")
            sizes = {"n_images": images, "share": count / images, "ci_low": low, "ci_high": high}
            yield {"feature": feature, "label": label} | sizes


def _agreement(raters: list[Rater]) -> Iterator[Row]:
    groups = [*itertools.combinations(raters, 2), *[tuple(raters)] * (len(raters) > 2)]
    for group in groups:
        images = sorted(set.intersection(*(set(rater.labels) for rater in group)))
        labels = np.array([[rater.labels[image] for rater in group] for image in images])
        row: Row = {"raters": ", ".join(rater.name for rater in group), "n_images": len(images)}
        row["statistic"] = "Cohen" if len(group) == 2 else "Fleiss"
        if images:
            row["agreement"] = (labels == labels[:, :1]).all(axis=1).mean()
        if len(images) > 1 and len(np.unique(labels)) > 1:  # with one label, kappa is 0 over 0
            with np.errstate(all="ignore"):
                if len(group) == 2:
                    found = cohens_kappa(to_table(labels)[0])
                    row["kappa"] = found.kappa
                    if found.std_kappa > 1e-7:
                        row |= {
                            "ci_low": max(found.kappa_low, -1),
                            "ci_high": min(found.kappa_upp, 1),
                        }
                else:
                    row["kappa"] = fleiss_kappa(aggregate_raters(labels)[0])
        yield row
