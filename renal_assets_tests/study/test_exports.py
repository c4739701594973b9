"""Tables as labs export them: each gives the right value, or a question that one line answers."""

import datetime as dt
import tomllib

import openpyxl
import pandas as pd
import pyreadstat
import pytest

from renal_assets.errors import BadInputError
from renal_assets.study.clinical.load import load_clinical
from renal_assets.study.settings import Settings
from renal_assets.study.sheets import unread_tables
from renal_assets.study.slide_list import read_slide_list

SLIDES = {name: {name: None} for name in "abc"}
DAY = dt.date(2021, 3, 4)
BIOPSY = "patient_id,biopsy_date,age,sex\na,2021-03-04,48,female"
LONG = "patient_id,date,test,result,unit,specimen\n"


def load(folder, settings="", **tables):
    for name, rows in tables.items():
        (folder / f"{name}.csv").write_bytes(rows if isinstance(rows, bytes) else rows.encode())
    return load_clinical(folder, Settings.model_validate(tomllib.loads(settings)), SLIDES)


def values(data, name):
    found = [record.values.get(name) for record in data.records]
    return [round(value, 2) if isinstance(value, float) else value for value in found]


def table(headers, *rows):
    return "\n".join([f"patient_id,{headers}", *map(",".join, zip("abcdef", rows, strict=False))])


def workbook(path, rows, merged=(), percent=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    for cell in percent:
        book.active[cell].number_format = "0%"
    book.save(path)


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        (table("Creatinine (mmol/L)", "0.0884", "0.1768"), "creatinine", [1, 2]),
        (table("S-Creat [mg/l]", "10", "20"), "creatinine", [1, 2]),
        (table("Proteinuria (mg/24 hr)", "1500"), "urine_protein", [1.5]),
        (table("upcr,upcr_unit", "226.3,mg/mmol", "0.4,g/g"), "upcr", [2, 0.4]),
        (table("eGFR (mL/s/1.73 m²)", "1.5"), "egfr", [90]),
        (table("Age (months)", "18"), "age", [1.5]),
        (table("dob,biopsy_date", "14-Mar-48,20-May-21"), "birth_date", [dt.date(1948, 3, 14)]),
        (table("Ethnicity", "Black"), "race", ["Black"]),
        (table("response", "UNK", "relapse", "NASK"), "response", [None, "relapse", None]),
        (table("dialysis", "Unchecked", "Checked"), "dialysis", ["no", "yes"]),
        (
            table("egfr,egfr_1y,biopsy_date,dialysis_date", "10,70,2021-03-04,2021-03-06"),
            "egfr_slope",
            [60],
        ),
        ("patient_id,egfr,age\na,50,\na,,61", "age", [61]),
        ("record_id,redcap_repeat_instance,egfr\na,,\na,1,20\nb,,70", "egfr", [None, 70]),
        ("patient_id,creatinine\n,(µmol/L)\na,88.4", "creatinine", [1]),
        ("patient_id,eGFR,\n,12 months,Baseline\na,20,70", "egfr", [70]),
        ("patient_id,age\nPatient ID,Age at the biopsy\na,40", "age", [40]),
    ],
)
def test_what_is_read_unasked(text, name, expected, tmp_path):
    data = load(tmp_path, clinical=text)
    assert (data.problems, values(data, name)) == ([], expected)


@pytest.mark.parametrize(
    ("text", "cause", "answer", "name", "expected"),
    [
        (
            table("dm", "0", "1", "9"),
            "missing value",
            "clinical.missing = [9]",
            "dm",
            ["0", "1", None],
        ),
        (table("n", "0", "1", "9"), "confirmed", "clinical.confirmed = ['n']", "n", [0, 1, 9]),
        (
            table("p", "0.4", "2.2", "99"),
            "missing.",
            "clinical.missing.p = [99]",
            "p",
            [0.4, 2.2, None],
        ),
        (
            table("dm", "yes", "no", "x"),
            "a tick",
            "clinical.codes.dm.x = 'yes'",
            "dm",
            ["yes", "no", "yes"],
        ),
        (
            table("egfr", ">90", "<10", "45"),
            "limits =",
            "clinical.limits = 'half'",
            "egfr",
            [90, 5, 45],
        ),
        (
            table("sex", "M", "H"),
            "codes.sex",
            "clinical.codes.sex = {H='male',M='female'}",
            "sex",
            ["female", "male"],
        ),
        (
            table("sex,age,cr", "1,50,1.0"),
            "codes.sex",
            "clinical.codes.sex.1 = 'male'",
            "egfr",
            [91.69],
        ),
        (
            table("creatinine", "7", "9", "24"),
            "median",
            "clinical.units.creatinine = 'mg/L'",
            "creatinine",
            [0.7, 0.9, 2.4],
        ),
        (
            table("egfr", "1.5", "1.2", "0.5"),
            "median",
            "clinical.units.egfr = 'mL/s'",
            "egfr",
            [90, 72, 30],
        ),
        (
            table("egfr", "170", "160", "180"),
            "median",
            "clinical.confirmed = ['egfr']",
            "egfr",
            [170, 160, 180],
        ),
        (
            table("Cr (mg/kg)", "1.2"),
            "unit cannot",
            "clinical.units.creatinine = 'mg/dL'",
            "creatinine",
            [1.2],
        ),
        (
            table("Cr,Cr at biopsy", "3,1"),
            "could each",
            "clinical.columns.creatinine = 'Cr at biopsy'",
            "creatinine",
            [1],
        ),
        (
            table("hb,hb_unit", "12,g/dL", "130,g/L"),
            "unit differs",
            "clinical.confirmed = ['hb']",
            "hb",
            [12, 130],
        ),
        (
            table("biopsy_date", "21/03/04"),
            "first or last",
            "date_order = 'ymd'",
            "biopsy_date",
            [DAY],
        ),
        (
            table("d", "2021-04-03", "17/05/2021"),
            "swapped",
            "swapped_dates = true",
            "d",
            [DAY, dt.date(2021, 5, 17)],
        ),
        ("patient_id;x;y\na;1.250;1,2", "thousands", "decimal_mark = ','", "x", [1250]),
        (
            "patient_id,visit,egfr\na,0,\na,12,20",
            "rows.visit",
            "clinical.rows.visit = 0",
            "egfr",
            [None],
        ),
    ],
)
def test_one_line_answers_each_question(text, cause, answer, name, expected, tmp_path):
    asked = load(tmp_path, clinical=text)
    assert cause in asked.problems[0]
    assert any(name in record.holds for record in asked.records)
    answered = load(tmp_path, answer)
    assert (answered.problems, values(answered, name)) == ([], expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("age,cr,upcr", "40,1,2,", "50,0.9,1.1"), "more cells"),
        ("patient_id,egfr\n2.02101E+11,40", "rounded"),
        ("patient_id,egfr\n1234567890123450,40\n1234567890123470,50", "rounded"),
    ],
)
def test_what_only_the_file_can_mend(text, cause, tmp_path):
    data = load(tmp_path, clinical=text)
    assert (cause in data.problems[0], data.records) == (True, [])


def test_what_is_not_used_is_reported(tmp_path):
    text = table("age,,sex,cr,診断", "40,1.5,f,1,膜性腎症").encode("shift_jis")
    notices = " ".join(load(tmp_path, "clinical.egfr_equation = 2009", clinical=text).notices)
    assert all(
        part in notices for part in ("not UTF-8", "number 3 has no header", "no column race")
    )
    assert values(load(tmp_path, "encoding = 'Shift-JIS'"), "診断") == ["膜性腎症"]
    (tmp_path / "clinical (1).csv").touch()
    (tmp_path / "labs.rds").touch()
    assert unread_tables(tmp_path) == ["clinical (1).csv is not read. clinical.csv is."]
    assert "labs.rds cannot be read" in load(tmp_path).problems[0]


def test_identifiers_are_never_analysed(tmp_path):
    rows = (f"Smith,{n},{4100017 + 7919 * n},{n + 7}" for n in range(6))
    data = load(tmp_path, clinical=table("Surname,Hospital No.,ref,weight", *rows))
    assert [name for name, own in data.columns.items() if own.kind not in ("text", "date")] == [
        "weight"
    ]


def test_a_workbook(tmp_path):
    path = tmp_path / "clinical.xlsx"
    rows = [
        ["patient_id", "site", "eGFR", None, "ifta", "x"],
        [None, None, "12 months", "Baseline"],
    ]
    rows += [["a", "north", 20, 70, 0.25, 1.125], ["b", None, 30, 80, 0.4, "1,5"]]
    workbook(path, rows, ["A1:A2", "B1:B2", "C1:D1", "B3:B4"], ["E3"])
    data = load(tmp_path)
    assert [values(data, name) for name in ("site", "egfr", "ifta", "x")] == [
        ["north"] * 2,
        [70, 80],
        [25, None],
        [1.12, 1.5],
    ]
    workbook(path, [["patient_id", "a", "egfr"], ["a", 20, "=B2*2"]])
    assert "cell C2: this formula" in load(tmp_path).problems[0]


def test_a_slide_list(tmp_path):
    path, header = tmp_path / "slides.xlsx", ["slide_id", "patient_id", "exclude", "date"]
    workbook(
        path, [header, ["a", "P", "yes", "2023-06-01"], ["b", "P", None, "2023-06-02"]], ["C2:C3"]
    )
    details, [notice] = read_slide_list(tmp_path, "ab", Settings())
    assert [(row.exclude, row.biopsy_id) for row in details.values()] == [(True, "P")] * 2
    assert "call it biopsy_date" in notice
    workbook(path, [header, ["a", 1234567890123451], ["b", 1234567890123452]])
    with pytest.raises(BadInputError, match="rounded"):
        read_slide_list(tmp_path, "ab", Settings())


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_stata_and_spss(suffix, tmp_path):
    frame = pd.DataFrame(
        {"patient_id": ["a", "b"], "sex": [1, 2], "cr": [17.68, None], "biopsy_date": DAY}
    )
    labels = {
        "variable_value_labels": {"sex": {1: "Male", 2: "Female"}},
        "column_labels": {"cr": "Creatinine (µmol/L)"},
    }
    getattr(pyreadstat, f"write_{suffix}")(frame, tmp_path / f"clinical.{suffix}", **labels)
    data = load(tmp_path)
    assert [values(data, name) for name in ("sex", "creatinine", "biopsy_date")] == [
        ["male", "female"],
        [0.2, None],
        [DAY] * 2,
    ]
    (tmp_path / f"clinical.{suffix}").write_text("patient_id")
    assert "cannot be read" in load(tmp_path).problems[0]


def test_a_long_lab_table(tmp_path):
    labs = (
        LONG + "a,2021-03-04,Creatinine,1.0,mg/dL,Serum\na,2021-03-04,Potassium,4.5,mmol/L,Serum\n"
    )
    labs += "a,2021-03-04,Creatinine,95,mg/dL,Urine\na,2022-03-04,Creatinine,97.24,umol/L,Plasma\n"
    data = load(tmp_path, clinical=BIOPSY, labs=labs + "z,2021-01-01,Creatinine,1,mg/dL,Serum")
    assert (data.problems, values(data, "egfr"), values(data, "egfr_slope")) == (
        [],
        [69.49],
        [-7.9],
    )
    assert all(
        part in " ".join(data.notices) for part in ("Potassium", "urine", "row 6: this patient")
    )
    coded = labs.replace("Creatinine", "2160-0")
    assert "lab_rows.test" in load(tmp_path, labs=coded).problems[0]
    answer = "[clinical]\nlab_rows.test = '2160-0'\nlab_columns.creatinine = 'result'"
    assert values(load(tmp_path, answer), "egfr_slope") == [-7.9]


def test_values_of_one_day_that_differ_severalfold(tmp_path):
    labs = "patient_id,date,creatinine\na,2021-03-04,1.0\na,2021-03-04,4.5"
    data = load(tmp_path, clinical=BIOPSY, labs=labs)
    assert ("3-fold" in data.problems[0], values(data, "egfr")) == (True, [None])
    assert values(load(tmp_path, "clinical.confirmed = ['labs']"), "egfr") == [20.64]


def test_a_code_fence_is_no_patient(tmp_path):
    data = load(tmp_path, clinical=f"```csv\n{table('age', '48', '61')}\n```\n")
    assert (values(data, "age"), data.problems) == ([48, 61], [])
