"""From clinical.csv to the statistics' tables, on the toy scores of 24 synthetic slides."""

import shutil
import zipfile

import cv2
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import renal_assets as ra
from renal_assets.demo.biopsy import write_slide
from renal_assets_tests.support import (
    ONLY_TOY,
    TOY_ASSETS,
    EventLog,
    edit,
    instance_of,
    measures,
    new_study,
    put_slide,
    renal,
    rows,
    scores,
    small_core,
)

STATISTICS = {"clinical_associations", "outcome_predictions"}
SETTINGS = """
[statistics]
adjust_for_site = false
primary = [{ variable = "eGFR", feature = "shade_01" }, { variable = "egfr", feature = "shade_99" }]
survival = [{ time = "months", event = "died" }]
[prediction]
repeats = 1
predictors = ["age", "creatinine"]
"""


@pytest.fixture(scope="module")
def analysed_study(fitted_toy, tmp_path_factory):
    """Patient 0 has a second biopsy, and patient 1 two slides of one. The models are frozen."""
    root = shutil.copytree(fitted_toy, tmp_path_factory.mktemp("s") / "s", symlinks=True)
    archive, random = tmp_path_factory.mktemp("slides"), np.random.default_rng(0)
    slides = [
        "slide_id,patient_id,biopsy_date,site,exclude",
        "a,case-0,2022-01-01,x,",
        "b,case-1,2020-01-01,y,",
        "c,,,,",
    ]
    clinical = [
        "patient_id,age,eGFR,creatinine,uob,months,died,MEST-C",
        "case-absent,50,50,1,-,3,no,",
    ]
    for number, scar in enumerate(np.linspace(0.05, 0.8, 21)):
        put_slide(archive / f"s{number}.tif", 100 + number, scar)
        (root / "slides" / f"s{number}.tif").symlink_to(archive / f"s{number}.tif")
        slides.append(f"s{number},case-{number},2020-01-01,{'xy'[number % 2]},")
        egfr, grade = round(100 - 100 * scar + random.normal(0, 4)), ["-", "1+", "2+"][number % 3]
        clinical.append(
            f"case-{number},{random.integers(30, 80)},{egfr},{60 / egfr:.2f},{grade},"
            f"{random.integers(6, 60)},{'yes' if number % 4 else 'no'},"
            f"M{number % 2}E0S1T{int(scar > 0.4)}"
        )
    (root / "slides.csv").write_text("\n".join(slides) + "\n")
    (root / "clinical.csv").write_text("\n".join(clinical) + "\n")
    with (root / "study.toml").open("a") as settings:
        settings.write(SETTINGS)
    assert renal("run", root) == 0
    return root


@pytest.fixture
def study(analysed_study, tmp_path):
    return shutil.copytree(analysed_study, tmp_path / "study", symlinks=True)


def assets(log):
    return {asset for asset, _ in log.new()}


def test_each_patient_counts_once_with_their_first_biopsy(analysed_study):
    pairs = rows(
        analysed_study,
        "SELECT score, egfr FROM scores JOIN clinical USING (patient_id, biopsy_id) "
        "WHERE feature = 'shade_01' AND is_index AND biopsy_date = '2020-01-01'",
    )
    expected = stats.linregress(*zip(*pairs, strict=True))
    assert rows(
        analysed_study,
        "SELECT feature, n, estimate, p_holm, p_bonferroni FROM associations "
        "WHERE role = 'primary' ORDER BY feature",
    ) == [
        (
            "shade_01",
            21,
            *(
                pytest.approx(v, rel=1e-9)
                for v in (expected.slope, expected.pvalue, 4 * expected.pvalue)
            ),
        ),
        ("shade_99", None, None, None, None),
    ]
    assert rows(analysed_study, "SELECT DISTINCT patient_id, days FROM score_changes") == [
        ("case-0", 731)
    ]
    assert rows(analysed_study, "SELECT patient_id, biopsy_id FROM cohort WHERE NOT included") == [
        (None, "c"),
        ("case-absent", None),
    ]


def test_every_kind_of_test_and_model_is_there(analysed_study):
    found = rows(analysed_study, "SELECT DISTINCT method, test FROM associations WHERE p > 0")
    assert {test for method, test in found if method == "toy"} == {
        "linear",
        "anova",
        "dunnett",
        "trend",
        "logistic",
        "cox",
    }
    assert rows(
        analysed_study,
        "SELECT p < 0.001, estimate < 0 FROM associations "
        "WHERE feature = 'mest_t' AND variable = 'egfr' AND survives",
    ) == [(True, True)]
    assert rows(
        analysed_study,
        "SELECT auc > 0.9, predictors, caution LIKE '%creatinine%' FROM prediction_metrics "
        "WHERE outcome = 'egfr >= 60' AND feature_set = 'combined' "
        "AND validation = 'cross-validation'",
    ) == [(True, "age, mest_m, mest_t", True)]
    validations = rows(analysed_study, "SELECT DISTINCT validation FROM prediction_metrics")
    assert sorted(validations) == [("cross-validation",), ("leave-one-site-out",)]
    assert rows(
        analysed_study,
        "SELECT count(*) FROM prediction_metrics WHERE (measure IS NULL) = (reason IS NULL)",
    ) == [(0,)]
    assert (
        rows(analysed_study, "SELECT count FROM baseline_characteristics WHERE variable = 'uob'")
        == [(7,)] * 3
    )


def test_no_patient_id_reaches_dagster(analysed_study):
    with instance_of(analysed_study) as instance:
        logs = [
            repr(e) for run in instance.get_runs(limit=3) for e in instance.all_logs(run.run_id)
        ]
    assert any("clinical_data" in line for line in logs)
    assert not any("case-" in line for line in logs)


def test_a_bad_value_touches_no_pixel_and_holds_only_its_variable(study, capsys):
    log = EventLog(study)
    edit(study / "clinical.csv", "\ncase-3,", "\ncase-3,<")
    assert renal("run", study) == 0
    assert "clinical.csv, row 6, column age" in capsys.readouterr().out
    assert log.new_for_slides() == set()
    assert rows(
        study, "SELECT DISTINCT variable FROM associations WHERE reason LIKE '%row 6%'"
    ) == [("age",)]
    assert rows(study, "SELECT count(p) FROM associations WHERE variable = 'age'") == [(0,)]
    assert rows(study, "SELECT DISTINCT feature_set FROM predictions") == [("histology",)]


def test_a_new_slide_with_no_clinical_row_reruns_no_model(study, capsys):
    before, log = rows(study, "FROM associations"), EventLog(study)
    put_slide(study / "slides" / "new.tif", seed=7)
    edit(study / "slides.csv", "c,,,,", "c,,,,\nnew,case-new,,,")
    assert renal("run", study) == 0
    assert not assets(log) & {*STATISTICS, "toy_model", "association_tables"}
    assert rows(study, "FROM associations") == before
    assert renal("status", study) == 0
    shown = capsys.readouterr().out
    assert "case-new. There is no clinical row" in shown
    assert "- | 1+ | 2+" in shown


def test_a_damaged_clinical_file_stops_no_slide_and_leaves_no_stale_statistics(study):
    before, text = scores(study), (study / "clinical.csv").read_text()
    (study / "clinical.csv").rename(study / "clinical.xlsx")
    assert renal("run", study) == 0
    assert scores(study) == before
    assert "damaged" in rows(study, "SELECT message FROM clinical_notes")[0][0]
    assert rows(study, "SELECT count(*) FROM associations") == [(0,)]
    (study / "clinical.xlsx").unlink()
    (study / "clinical.csv").write_text(text)
    assert renal("run", study) == 0
    assert rows(study, "SELECT count(p) > 25 FROM associations") == [(True,)]


def test_the_papers_protocol_is_named(study):
    edit(study / "study.toml", "[words]", 'preset = "lee2022"\n[words]')
    assert renal("run", study) == 0
    assert rows(
        study,
        "SELECT caution LIKE '%raises the AUC%' FROM prediction_metrics "
        "WHERE validation = 'out-of-bag (lee2022)' AND feature_set = 'top7'",
    ) == [(True,)]


def test_another_cohort_validates_the_exported_models(analysed_study, tmp_path):
    assert renal("model", "export", analysed_study, tmp_path / "lab.renal") == 0
    assert b"case-" not in (tmp_path / "lab.renal").read_bytes()
    new_study(tmp_path, "ingest.settle_seconds = 0\nprediction.repeats = 1", ONLY_TOY)
    clinical = ["patient_id,eGFR"]
    for number, scar in enumerate(np.r_[0.05:0.3:6j, 0.55:0.8:6j]):
        put_slide(tmp_path / "slides" / f"n{number}.tif", 200 + number, scar)
        clinical.append(f"n{number},{100 - 100 * scar:.0f}")
    write_slide(tmp_path / "slides" / "odd.tif", cv2.GaussianBlur(small_core(3), (0, 0), 6))
    (tmp_path / "clinical.csv").write_text("\n".join([*clinical, "odd,20"]))
    assert renal("model", "import", tmp_path, tmp_path / "lab.renal") == 0
    assert rows(tmp_path, "SELECT slide_id FROM slides WHERE flags LIKE '%out_of_focus%'") == [
        ("odd",)
    ]
    external = (
        "FROM prediction_metrics WHERE validation = 'external' AND outcome ^@ 'egfr' AND "
        "feature_set = "
    )
    [found] = rows(tmp_path, f"SELECT n, n_unflagged, auc_unflagged {external} 'histology'")
    assert found == (13, 12, pytest.approx(1, abs=0.1))
    assert "needs age" in rows(tmp_path, f"SELECT reason {external} 'combined'")[0][0]
    pairs = rows(
        tmp_path,
        "SELECT score, egfr FROM scores JOIN clinical USING (patient_id) "
        "WHERE feature = 'shade_01' AND patient_id != 'odd'",
    )
    assert rows(tmp_path, "SELECT p_unflagged FROM associations WHERE feature = 'shade_01'") == [
        (pytest.approx(stats.linregress(*zip(*pairs, strict=True)).pvalue),)
    ]


def test_a_score_that_follows_the_site_is_flagged_and_adjusted_for(study):
    lines = (study / "slides.csv").read_text().splitlines()
    lines[4:] = [line[:-2] + "xy"[number > 10] + "," for number, line in enumerate(lines[4:])]
    (study / "slides.csv").write_text("\n".join(lines).replace("2020-01-01,y", "2020-01-01,x", 1))
    edit(study / "study.toml", "adjust_for_site = false", "")
    assert renal("run", study) == 0
    flagged = rows(study, "SELECT feature FROM batch_effects WHERE flagged AND factor = 'site'")
    tests = "FROM associations WHERE variable = 'egfr' AND method = 'toy'"
    assert (
        sorted(flagged)
        == rows(study, f"SELECT feature {tests} AND caution LIKE '%the site%' ORDER BY 1")
        != []
    )
    assert rows(study, f"SELECT DISTINCT covariates {tests}") == [("site",)]


def test_a_name_reaches_the_tests_and_reruns_none(study):
    [(model,)], log = rows(study, "SELECT DISTINCT model_id FROM scores"), EventLog(study)
    (study / "names.csv").write_text(f"model_id,feature,name\n{model},Shade 1,tubules\n")
    assert renal("run", study) == 0
    assert not assets(log) & {*STATISTICS, *TOY_ASSETS}
    named = "SELECT DISTINCT feature FROM associations WHERE name = 'tubules'"
    assert rows(study, named) == [("shade_01",)]


def test_the_comparator_has_all_proteinuria(study):
    table = pd.read_csv(study / "clinical.csv")
    values = np.random.default_rng(0).uniform(0.1, 5, (4, len(table))).round(2)
    headers = ["Proteinuria (g/day)", "UACR (mg/g)", "UACR 12 months", "marker"]
    clinical = table.assign(**dict(zip(headers, values, strict=True)))
    settings = {"prediction": {"outcomes": [{"variable": "marker", "at_least": 2.5}], "repeats": 1}}
    found = ra.analyse(clinical[["patient_id"]].assign(score=values[0]), clinical, None, settings)
    rows = found["prediction_metrics"].query("outcome == 'marker >= 2.5'")
    assert rows.predictors.iloc[0] == "age, egfr, log urine_protein, log uacr"


def test_a_slide_under_two_patients_counts_for_neither_and_each_loss_has_its_reason(study):
    (study / "slides" / "copy.tif").symlink_to((study / "slides" / "s5.tif").resolve())
    edit(
        study / "slides.csv",
        "s7,case-7,2020-01-01,y,",
        "s7,case-7,2020-01-01,y,yes\ncopy,case-6,2020-01-01,x,",
    )
    before = measures(study, "case-6")
    assert renal("run", study) == 0
    assert (measures(study, "case-5"), measures(study, "case-6")) == ({}, before)
    assert rows(study, "SELECT slide_id FROM slides WHERE flags LIKE '%two_patients%'") == [
        ("copy",),
        ("s5",),
    ]
    assert rows(
        study, "SELECT patient_id, reason FROM cohort WHERE patient_id IN ('case-5', 'case-7')"
    ) == [
        ("case-5", "The same slide is filed under another patient too."),
        ("case-7", "The slide is excluded."),
    ]


def test_a_lock_outlives_a_move_and_its_results_and_names_an_edited_cell(study, tmp_path, capsys):
    edit(
        study / "study.toml",
        "primary = [",
        'primary = [{ variable = "later", feature = "shade_02" }, ',
    )
    assert renal("lock", study, "plan") == 0
    assert [renal("lock", study, name) for name in ("plan", "../x")] == [2, 2]
    study = study.rename(tmp_path / "moved")
    shutil.rmtree(study / "results")
    assert renal("verify", study, "plan") == 0
    table = pd.read_csv(study / "clinical.csv", dtype=str)
    age, table.loc[4, "age"] = table.age[4], "81"
    table.assign(later=np.arange(len(table)) / 3).to_csv(study / "clinical.csv", index=False)
    edit(
        study / "study.toml",
        "primary = [",
        'primary = [{ variable = "age", feature = "shade_02" }, ',
    )
    capsys.readouterr()
    assert renal("verify", study, "plan") == 1
    said = capsys.readouterr().out
    assert f'clinical.csv, row 6, column age: this was "{age}", and is "81".' in said
    assert ("statistics.primary was" in said, "associations had" in said) == (True, True)
    assert rows(
        study, "SELECT variable, declared[:13] FROM associations WHERE p_holm >= 0 ORDER BY 1"
    ) == [
        ("age", "not locked"),
        ("egfr", "locked after "),
        ("later", "locked before"),
    ]
    edit(study / "locks" / "plan" / "inputs" / "clinical.csv", "case-3", "case-33")
    assert renal("verify", study, "plan") == 2


def test_a_primary_test_is_tied_to_its_model(study):
    primary = "SELECT p, reason FROM associations WHERE role = 'primary' AND feature = 'shade_01'"
    edit(study / "study.toml", "k = 4", "k = 3")
    assert renal("run", study) == 0
    [(p, reason)] = rows(study, primary)
    assert (p, "another model" in reason) == (None, True)
    edit(
        study / "study.toml", '"shade_01"', f'"shade_01", {reason.partition("anew with ")[2][:-1]}'
    )
    assert renal("run", study) == 0
    assert rows(study, primary)[0][1] is None


def test_a_rare_diagnosis_stays_out_of_the_exported_model(study):
    table = pd.read_csv(study / "clinical.csv")
    diagnoses = ["IgAN", "Fabry disease", *["IgAN", "Alport"] * 10]
    table.assign(diagnosis=diagnoses).to_csv(study / "clinical.csv", index=False)
    edit(study / "study.toml", '"creatinine"]', '"diagnosis"]')
    assert renal("run", study) == renal("model", "export", study, study / "lab.renal") == 0
    with zipfile.ZipFile(study / "lab.renal") as file:
        content = b"".join(map(file.read, file.namelist()))
    assert (b"Alport" in content, b"Fabry" in content) == (True, False)
