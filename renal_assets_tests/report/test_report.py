"""The demo, and its report in a real browser."""

import contextlib
import csv
import io
import json
import os
import re
import subprocess
from datetime import UTC, datetime

import anndata
import numpy as np
import pytest
import shapely
from PIL import Image
from sklearn.metrics import pairwise_distances_argmin

from renal_assets.demo.study import make_demo_study
from renal_assets.pipeline.catalog import CATALOG
from renal_assets.report.biopsy_pages import slide_key
from renal_assets_tests.imaging import formats
from renal_assets_tests.report.browser import chromium
from renal_assets_tests.support import (
    PLAIN_REPORT,
    REPOSITORY,
    SETTINGS,
    EventLog,
    edit,
    new_study,
    put_slide,
    renal,
    rows,
    small_core,
    use_catalog,
)

HOSTILE = ["<script>alert(1)<img src=x onerror=alert(2)>", "=1+1", "a'b\"c $x^$ {{7*7}}"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """With short cores. In CI, the installed wheel scores it."""
    root = tmp_path_factory.mktemp("demo") / "demo"
    make_demo_study(root, length_um=700, glomeruli=3)
    edit(root / "study.toml", "size = 128", "size = 64")
    edit(root / "study.toml", "size = 96", "size = 64\nsaliency_channels = 2")
    edit(root / "study.toml", "k = 4", "k = 2")  # 72 glomeruli give four clusters no power
    edit(root / "study.toml", "sample = 500", "sample = 200")
    edit(root / "study.toml", "settle_seconds = 2", "settle_seconds = 0")
    if wheel := os.environ.get("RENAL_WHEEL"):
        subprocess.run([REPOSITORY / ".ci" / "installed", wheel, root.parent], check=True)
    use_catalog(root, CATALOG)
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        assert renal("demo", root) == 0
    assert "synthetic" in shown.getvalue()
    return root


@pytest.fixture
def page():
    """A page that fails its test on any error, dialog or request that leaves the disk."""
    with chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on(
            "request",
            lambda r: r.url.startswith(("file:", "data:", "blob:")) or faults.append(r.url),
        )
        for event in ("pageerror", "dialog"):
            page.on(event, faults.append)
        page.on("requestfailed", lambda r: "ABORTED" in r.failure or faults.append(r.url))
        yield page
    assert faults == []


def report(study):
    return study / "results" / "report"


def stage(page):
    page.wait_for_timeout(900)
    return np.array(
        Image.open(io.BytesIO(page.locator(".stage").screenshot())).convert("RGB")
    ).astype(int)


def test_the_demo_finds_what_was_planted(demo):
    assert rows(demo, "SELECT DISTINCT provisional FROM models") == [(False,)]
    signs = rows(
        demo,
        "SELECT method, sign(corr(score, scar)) * any_value(sign(estimate)) FROM scores "
        f"JOIN '{demo}/planted.csv' USING (patient_id) JOIN associations USING (method, feature) "
        "WHERE variable = 'egfr' AND p_bonferroni < 0.05 GROUP BY method, feature",
    )
    assert {("words", -1), ("glomeruli", -1), ("patches", -1), ("morphometry", -1)} <= set(signs)
    assert {sign for _, sign in signs} == {-1}
    errors = f"abs(score - scar) FROM scores JOIN '{demo}/planted.csv' USING (patient_id)"
    found = rows(demo, f"SELECT {errors} WHERE feature = 'scarred_share'")
    assert (len(found), max(found)[0] < 0.04) == (24, True)


def test_every_table_and_column_has_a_comment(demo):
    for listing in ("duckdb_tables()", "duckdb_views()", "duckdb_columns()"):
        comments = rows(demo, f"SELECT comment FROM {listing} WHERE NOT internal")
        assert comments
        assert all(comment for (comment,) in comments)


def test_the_recipes_in_the_manual_give_rows(demo):
    recipes = re.findall(r"```sql\n(.*?)```", (REPOSITORY / "docs" / "sql.md").read_text(), re.S)
    assert len(recipes) >= 8
    assert [recipe for recipe in recipes if not rows(demo, recipe)] == []


def test_the_manuals_page_on_python_runs(demo, monkeypatch, tmp_path):
    page = (REPOSITORY / "docs" / "python.md").read_text()
    blocks, names = re.findall(r"```python\n(.*?)```", page, re.S), {}
    monkeypatch.chdir(demo.parent)
    exec("".join(blocks).replace('"renal-demo', '"demo'), names)
    assert names["tests"].query("variable == 'egfr'").estimate.item() < 0
    assert (names["summary"].runs, names["summary"].counts) == (0, {"ok": 24})
    assert names["shares"].filter(like="word_").sum(axis=1).tolist() == pytest.approx([1] * 24)
    tiles, slide = names["tiles"], names["slide"]
    assert names["words"][tiles.tile_index].tolist() == tiles.word.tolist()
    assert [(n,) for n in names["clusters"]] == rows(
        demo,
        f"SELECT cluster FROM glomeruli WHERE slide_id = '{slide.slide_id}' ORDER BY crop_index",
    )
    assert (slide.tiles.shape[0], slide.crops.shape[0]) == (
        len(names["words"]),
        len(names["clusters"]),
    )
    names["all_glomeruli"].write_h5ad(tmp_path / "glomeruli.h5ad")
    glomeruli = anndata.read_h5ad(tmp_path / "glomeruli.h5ad")
    centres = glomeruli.to_df().groupby(glomeruli.obs.cluster).mean()
    nearest = centres.index[pairwise_distances_argmin(glomeruli.X, centres.to_numpy())]
    assert (nearest == glomeruli.obs.cluster).mean() > 0.9
    assert (len(names["alike"]), [(names["all_tiles"].n_obs,)]) == (
        5,
        rows(demo, "SELECT count(*) FROM tiles"),
    )


def test_each_kind_of_page_opens_and_its_links_lead_somewhere(demo, page):
    pages = [*report(demo).glob("*.html"), *sorted(report(demo).glob("features/*"))[::2]]
    for path in [*pages, next(report(demo).glob("biopsies/*"))]:
        page.goto(path.as_uri())
        assert "Synthetic data" in page.inner_text("body")
        links = page.eval_on_selector_all(
            "a[href], img[src]",
            "all => all.map(n => n.getAttribute('href') ?? n.getAttribute('src'))",
        )
        assert [link for link in links if not (path.parent / link.partition("#")[0]).exists()] == []
    drawn = {path.stem.partition("-")[2] for path in report(demo).glob("figures/*/*.svg")}
    assert drawn >= {
        "normalization",
        "words",
        "word-maps",
        "histograms",
        "umap",
    }
    assert drawn >= {"glomeruli", "patches", "scores", "roc"}


def test_from_a_finding_to_its_tile_on_the_slide(demo, page):
    page.goto((report(demo) / "index.html").as_uri())
    page.locator(".finding h3 a", has_text="Word").first.click()
    picture = page.locator(".typical img").first
    tile = Image.open(report(demo) / picture.get_attribute("src").removeprefix("../")).convert("L")
    picture.click()
    shown = stage(page)
    side, (middle, centre) = len(shown) // 3, np.array(shown.shape[:2]) // 2
    seen = shown[middle - side // 2 : middle + side // 2, centre - side // 2 : centre + side // 2]
    small = [
        np.array(i.resize((32, 32)))[2:-2, 2:-2].ravel()
        for i in (tile, Image.fromarray(seen.astype(np.uint8)).convert("L"))
    ]
    assert np.corrcoef(*small)[0, 1] > 0.8


def test_a_download_from_disk_is_saved(demo, page):
    for name, link in (("figures.html", "PNG"), ("figures.html", "SVG"), ("biopsies/*", "QuPath")):
        page.goto((path := next(report(demo).glob(name))).as_uri())
        anchor = page.locator("a[download]", has_text=link).first
        with page.expect_download() as saved:
            anchor.click()
        original = path.parent / anchor.get_attribute("href")
        assert (saved.value.path().read_bytes(), page.url) == (original.read_bytes(), path.as_uri())
    assert "renal ui" in page.inner_text("main")
    assert not page.is_visible("[data-part=panel]")


def test_the_overlay_stays_on_its_tissue_and_tells_of_a_glomerulus(demo, page):
    page.goto(next(report(demo).glob("biopsies/*")).as_uri())
    page.locator(".cluster img").first.click()
    page.click(".stage")
    zoomed = stage(page)
    assert re.search(r"cluster \d, probability [\d.]+\nRunner-up", page.inner_text(".tip"))
    for key in "fr":
        page.keyboard.press(key)
    assert np.abs(stage(page) - zoomed)[5:-5, 5:-5].mean() < 0.1
    page.click("[data-zoom='0']")
    page.locator(".cluster img").first.click()
    assert np.abs(stage(page) - zoomed)[100:].mean() < 2
    assert page.locator("[data-gallery] a:not([tabindex='-1'])").count() == 1


def test_biopsies_are_sorted_searched_and_compared(demo, page):
    page.goto((report(demo) / "biopsies.html").as_uri())
    page.click("th >> text=eGFR")
    [(lowest,)] = rows(demo, "SELECT arg_min(patient_id, egfr) FROM patients")
    assert lowest in page.inner_text("#biopsies tbody tr")
    page.fill("[name=search]", lowest)
    assert page.locator("#biopsies tbody tr:visible").count() == 1
    page.click("#biopsies tbody tr:visible a")
    page.click("text=Beside another biopsy")
    shown = [page.frame_locator("iframe").nth(n).locator(".slide h2").inner_text() for n in (0, 1)]
    assert [lowest.replace("patient-", "") in text for text in shown] == [True, False]


def test_a_shared_report_has_no_id_and_no_date(demo, tmp_path, page):
    shared = tmp_path / "shared"
    assert renal("share", demo, shared) == 0
    ids = {i for row in rows(demo, "SELECT slide_id, patient_id FROM slides") for i in row}
    sought = [*ids, *map(slide_key, ids), datetime.now(UTC).date().isoformat(), str(demo)]
    pattern = re.compile(r"(?<![\w+/])(" + "|".join(map(re.escape, sought)) + r")(?![\w+/])")

    def holding(folder):
        texts = (p for p in folder.rglob("*.*") if p.suffix not in (".jpg", ".png"))
        found = [p for p in texts if pattern.search(p.read_text("utf-8", "ignore"))]
        return found + [p for p in folder.rglob("*") if pattern.search(p.stem)]

    assert len(holding(report(demo))) > 24
    assert holding(shared) == []
    with (demo / "history" / "pseudonyms.csv").open() as key:
        names = {r["id"]: r["pseudonym"] for r in csv.DictReader(key) if r["kind"] == "patient"}
    with (shared / "tables" / "scores.csv").open(encoding="utf-8-sig") as table:
        found = {(r["patient_id"], r["feature"]): r["score"] for r in csv.DictReader(table)}
    for patient, feature, score in rows(demo, "SELECT patient_id, feature, score FROM scores"):
        assert float(found[names[patient], feature]) == pytest.approx(score)
    page.goto(next(shared.glob("biopsies/*")).as_uri())
    assert np.ptp(stage(page)) > 100
    assert renal("share", demo, shared) != 0


def test_a_name_redoes_nothing_and_an_artefact_leaves_the_histograms(study):
    use_catalog(study, PLAIN_REPORT)
    assert renal("run", study) == 0
    log, before = EventLog(study), rows(study, "SELECT word_01, word_02 FROM patient_histograms")
    template = (report(study) / "tables" / "features.csv").read_text()
    (study / "names.csv").write_text(template.replace("word_01,,false", "word_01,tubules,false"))
    assert renal("run", study) == 0
    assert {asset for asset, _ in log.new()} == {
        "slide_inventory",
        "patient_scores",
        "analysis_cohort",
        "batch_effects",
        "score_tables",
        "report",
    }
    assert "Word 1: tubules" in (report(study) / "index.html").read_text()
    assert any("Word 1: tubules" in path.read_text() for path in study.glob("results/qupath/*"))
    edit(study / "names.csv", "word_02,,false", "word_02,fold,yes")
    assert renal("run", study) == 0
    assert log.new_for_slides() == set()
    assert rows(study, "SELECT word_01 FROM patient_histograms") == [
        (pytest.approx(a / (1 - b)),) for a, b in before
    ]
    assert rows(study, "FROM scores WHERE feature = 'word_02'") == []

    pages = {path: path.stat().st_mtime_ns for path in report(study).glob("biopsies/*")}
    put_slide(study / "slides" / "new.tif", 99)
    assert renal("run", study) == 0
    assert pages == {path: path.stat().st_mtime_ns for path in pages}
    assert len(list(report(study).glob("biopsies/*"))) == len(pages) + 1

    (report(study) / "biopsies.html").unlink()
    assert renal("run", study) == 0
    assert (report(study) / "biopsies.html").exists()


def test_one_slide_with_an_offset_and_no_clinical_data(tmp_path, page):
    new_study(tmp_path, SETTINGS, CATALOG)
    formats.scn(tmp_path / "slides", np.ascontiguousarray(small_core(0)[:1280, :1792]))
    assert renal("run", tmp_path) == 0
    exported = json.loads((tmp_path / "results" / "qupath" / "a.geojson").read_text())["features"]
    tiles = [
        shapely.geometry.shape(f["geometry"])
        for f in exported
        if f["properties"]["objectType"] == "tile"
    ]
    assert shapely.union_all(tiles).bounds == pytest.approx((256, 256, 1664, 1056), abs=64)
    page.goto((report(tmp_path) / "index.html").as_uri())
    assert "no clinical data" in page.inner_text("main")
    page.click("nav >> text=Biopsies")
    page.click("td a")
    widths = []
    for layer in ("words", "words", "compartments"):
        page.check(f"[name={layer}]")
        tinted = stage(page)
        page.uncheck(f"[name={layer}]")
        plain = stage(page)
        tissue, overlay = np.ptp(plain, axis=2) > 12, np.abs(tinted - plain).sum(axis=2) > 15
        assert (tissue & overlay).sum() > 0.8 * (tissue | overlay).sum()
        widths.append(tissue.any(axis=0).sum())
        page.click("[data-zoom='2']")
    assert widths[1] > 1.4 * widths[0]


def test_users_text_stays_text(study, page):
    use_catalog(study, CATALOG)
    with (study / "slides.csv").open("w") as slides, (study / "clinical.csv").open("w") as clinical:
        csv.writer(clinical).writerows(
            [["patient_id", *HOSTILE], *([text, text, 1, 2.5] for text in HOSTILE)]
        )
        csv.writer(slides).writerows(
            [["slide_id", "patient_id"], *zip(HOSTILE, HOSTILE, strict=True)]
        )
    for old, new in zip("abc", HOSTILE, strict=True):
        (study / "slides" / f"{old}.tif").rename(study / "slides" / f"{new}.tif")
    [(model,)] = rows(study, "SELECT DISTINCT model_id FROM features")
    with (study / "names.csv").open("w") as names:
        csv.writer(names).writerows(
            [
                ["model_id", "feature", "name"],
                *([model, f"Word {n}", t] for n, t in enumerate(HOSTILE, 1)),
            ]
        )
    assert renal("run", study) == 0
    assert sorted(rows(study, "SELECT slide_id, patient_id FROM slides")) == sorted(
        zip(HOSTILE, HOSTILE, strict=True)
    )
    seen = ""
    for path in report(study).rglob("*.html"):
        page.goto(path.as_uri())
        seen += page.inner_text("main")
    assert all(f"Word {n}: {text}" in seen for n, text in enumerate(HOSTILE, 1))
    tables = [
        list(csv.reader(path.read_text("utf-8-sig").splitlines()))
        for path in report(study).glob("tables/*")
    ]
    cells = {cell for table in tables for row in table for cell in row}
    assert {HOSTILE[0], "'=1+1", HOSTILE[2]} <= cells
    assert not any(cell.startswith("=") for cell in cells)
