"""Do the glomerulus clusters, fitted without labels, separate sclerosis in unseen biopsies?

    python benchmarks/sclerosis.py STUDY WORK [--labels LABELS.csv] [--settings TOML]

The patients fall into three folds. For each, `renal run` fits on the other two, each cluster takes
its majority label there, and the frozen model then scores the fold. LABELS.csv has slide_id,
glomerulus_id and sclerosed; without it the annotations' classes are the labels.
"""

import argparse
from pathlib import Path

import pandas as pd
from driving import configure, hold_models, materialize, table, upstream_of, writable_copy
from sklearn.metrics import balanced_accuracy_score

from renal_assets import open_study
from renal_assets.pipeline.run_model import request_refit
from renal_assets.steps.inventory import take_inventory
from renal_assets.study.folder import Study

FOLDS = 3


def held_out(work: Path, slides: pd.DataFrame, unseen: pd.Series) -> pd.DataFrame:
    """The glomeruli of all slides, clustered by models that never saw the `unseen` ones."""
    slides.assign(exclude=unseen).to_csv(work / "slides.csv", index=False)
    study = Study.open(work)
    request_refit(study, take_inventory(study), ["stain_reference", "glomerulus_model"])
    hold_models(materialize(work, upstream_of("glomerulus_scores")))
    slides.to_csv(work / "slides.csv", index=False)
    open_study(work).run()
    print(table(work, "SELECT k, metrics FROM models WHERE active AND k > 0").to_string())
    return table(work, "FROM glomeruli JOIN slides USING (slide_id)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--settings", default="")
    given = parser.parse_args()
    writable_copy(given.study, given.work)
    configure(given.work, 'methods = ["glomeruli"]', given.settings)
    slides, results = pd.read_csv(given.study / "slides.csv", dtype=str), []
    folds = slides.patient_id.rank(method="dense") % FOLDS
    for fold in range(FOLDS):
        found = held_out(given.work, slides, folds == fold)
        if given.labels:
            found = found.merge(pd.read_csv(given.labels), on=["slide_id", "glomerulus_id"])
        else:
            found["sclerosed"] = (found.structure == "sclerosed_glomerulus").astype(int)
        unseen = found.slide_id.isin(slides.slide_id[folds == fold])
        majority = found[~unseen].groupby("cluster").sclerosed.mean() > 0.5
        results.append(found[unseen].assign(called=found.cluster.map(majority).eq(True)))
    pooled = pd.concat(results)
    folds_apart = [(f"fold {fold}", part) for fold, part in enumerate(results)]
    for name, part in [("all", pooled), *folds_apart, *pooled.groupby("site")]:
        accuracy = balanced_accuracy_score(part.sclerosed == 1, part.called)
        print(f"{name}: balanced {accuracy:.3f}, {part.sclerosed.sum()}/{len(part)} sclerosed")


if __name__ == "__main__":
    main()
