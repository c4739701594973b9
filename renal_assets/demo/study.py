"""A synthetic study with one planted effect: the more scar, the lower the eGFR."""

import csv
from pathlib import Path

import numpy as np

from renal_assets.demo.biopsy import draw_biopsy, write_slide
from renal_assets.errors import StudyError
from renal_assets.imaging.classes import CORTEX, GLOMERULI, PRESERVED, SCARRED
from renal_assets.study.annotations.geojson import qupath_feature, write_geojson

PATIENTS = 24
OUTLINED = (*GLOMERULI, CORTEX, PRESERVED, SCARRED)
"""The tissue model knows real kidney, not drawings."""
_SETTINGS = """# Smaller than the defaults, so that the demo is quick.
[tiles]
size = 128
mpp = 1.0

[glomeruli]
size = 96
k = 4

[patches]
k = 5
sample = 500

[prediction]
repeats = 1

[ingest]
settle_seconds = 2
"""
_NOTE = """Everything in this study is synthetic.
`renal demo` drew the slides and made up the patients.
The outlines in annotations/ come from the drawing, as the tissue model knows only real kidney.
The share of scar in each biopsy is in planted.csv, which the pipeline never reads.
"""


def make_demo_study(root: Path, length_um: int = 1900, glomeruli: int = 8) -> None:
    """Write the study, or what is missing of it. Any other folder must be empty."""
    if root.exists() and any(root.iterdir()) and not (root / "SYNTHETIC.txt").exists():
        raise StudyError(f"{root} is not empty. Give the demo a new folder.")
    for folder in ("slides", "annotations"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "SYNTHETIC.txt").write_text(_NOTE, encoding="utf-8")
    if not (settings := root / "study.toml").exists():
        settings.write_text(_SETTINGS, encoding="utf-8")
    random = np.random.default_rng(0)
    tables: dict[str, list[dict[str, object]]] = {"slides": [], "clinical": [], "planted": []}
    for number, scar in enumerate(random.permutation(np.linspace(0.05, 0.7, PATIENTS)), start=1):
        slide, patient = f"synthetic-{number:02}", {"patient_id": f"synthetic-patient-{number:02}"}
        if not (path := root / "slides" / f"{slide}.tif").exists():
            pixels, outlines = draw_biopsy(scar, number, length_um, glomeruli=glomeruli)
            marked = [qupath_feature(g, n, (0, 0)) for n in OUTLINED for g in outlines.get(n, ())]
            write_geojson(root / "annotations" / f"{slide}.geojson", marked)
            write_slide(draft := path.with_suffix(".part"), pixels)
            draft.rename(path)
        tables["slides"].append({"slide_id": slide, **patient, "stain": "trichrome"})
        egfr = round(100 - 105 * scar + random.normal(0, 8))
        age, sex = int(random.integers(25, 80)), random.choice(["female", "male"])
        tables["clinical"].append({**patient, "age": age, "sex": sex, "egfr": egfr})
        tables["planted"].append({**patient, "scar": round(scar, 3)})
    for name, rows in tables.items():
        if not (path := root / f"{name}.csv").exists():
            with path.open("w", newline="", encoding="utf-8") as stream:
                writer = csv.DictWriter(stream, list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
