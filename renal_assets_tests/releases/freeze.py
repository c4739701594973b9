"""Keep a small synthetic study of this release, for every later one to open.

    python -m renal_assets_tests.releases.freeze

The archive leaves out Dagster's history, which names this machine's folders, and three results
that are large and are made again. Of the segmenter it has only the header, as the package has the
weights.
"""

import shutil
import struct
import tarfile
import tempfile
from pathlib import Path

from PIL import Image

from renal_assets.demo.biopsy import draw_biopsy
from renal_assets.pipeline.catalog import CATALOG
from renal_assets.results.models import FORMAT
from renal_assets_tests.support import SETTINGS, put_slide, renal, rows, use_catalog

MADE_AGAIN = ("glomerulus_crops", "normalized_tiles", "slide_view")


def split_header(data):
    end = 8 + struct.unpack_from("<Q", data)[0]
    return data[:end], data[end:]


def freeze(root):
    (root / "slides").mkdir()
    use_catalog(root, CATALOG)
    smaller = (
        "[glomeruli]\nsize = 64\nk = 2\nsaliency_channels = 2\n[patches]\nk = 2\nsample = 200\n"
    )
    (root / "study.toml").write_text(SETTINGS.replace("methods = ['words']\n", "") + smaller)
    for seed in range(2):
        put_slide(root / "slides" / f"slide{seed}.tif", seed)
    for seed in range(7):
        pixels, outlines = draw_biopsy(0.5, seed, glomeruli=8)
        (folder := root / "glomeruli" / f"crops{seed}").mkdir(parents=True)
        for n, one in enumerate(
            outlines.get("glomerulus", []) + outlines.get("sclerosed_glomerulus", [])
        ):
            Image.fromarray(pixels).resize((96, 96), box=one.bounds).save(folder / f"{n}.jpg")
    (root / "clinical.csv").write_text("patient_id,egfr\nslide0,80\nslide1,40\n")
    assert renal("run", root) == 0
    [(model,)] = rows(root, "SELECT model_id FROM models WHERE kind = 'visual_dictionary'")
    (root / "names.csv").write_text(f"model_id,feature,name\n{model},word_01,scar\n")
    assert renal("run", root) == 0
    for name in ("dagster", "report", "cache", "locks", *(f"steps/{s}" for s in MADE_AGAIN)):
        shutil.rmtree(root / "results" / name, ignore_errors=True)
    [segmenter] = root.glob("models/segmenter/*")
    segmenter.write_bytes(split_header(segmenter.read_bytes())[0])
    with tarfile.open(Path(__file__).with_name(f"format-{FORMAT}.tar.xz"), "x:xz") as archive:
        archive.add(root, ".")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        freeze(Path(folder))
