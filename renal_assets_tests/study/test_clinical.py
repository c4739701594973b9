import datetime as dt
import tomllib

import numpy as np
import openpyxl
import pytest

from renal_assets.statistics.kidney_function import ckd_epi
from renal_assets.study.clinical.load import load_clinical
from renal_assets.study.settings import Settings
from renal_assets_tests.support import shared

SLIDES = {"007": {"007": None}, "P2": {"P2": None}}
CLEAN = """patient_id,biopsy_date,age,sex,creatinine (mg/dL),uob,smoker
007,2021-04-13,50,female,1.0,-,yes
P2,2021-04-03,61,male,2.5,2+,
"""
JAN_1 = dt.date(2020, 1, 1)


@pytest.fixture
def load(tmp_path):
    def read(clinical=None, labs=None, settings="", slides=SLIDES):
        for name, text in (("clinical", clinical), ("labs", labs)):
            if text is not None:
                (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
        return load_clinical(tmp_path, Settings.model_validate(tomllib.loads(settings)), slides)

    return read


def values(data, name):
    return [record.values.get(name) for record in data.records]


def one_column(header, cells):
    return f"patient_id;{header}\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))


def test_a_table_as_people_save_it_gives_the_clean_result(load, tmp_path):
    def content(data):
        assert data.problems == []
        return [
            (r.patient_id, r.is_index, pytest.approx(r.values.pop("egfr")), r.values)
            for r in data.records
        ]

    clean = content(load(CLEAN))
    assert clean[0][2] == ckd_epi(1.0, 50, female=True)
    messy = (
        "IgAN cohort\n\n"
        "Patient ID;Biopsy Date;AGE (years);Gender;Serum creatinine mg/dl;UOB;Smoker\n"
        "7;13/04/2021;50;F;1,0;neg;Y\n;;;;;;\np2;03/04/2021;61;M;2,5;++;NA\nMean;;55,5;;1,75;;\n"
    )
    assert content(load(messy)) == clean
    (tmp_path / "clinical.csv").unlink()
    book = openpyxl.Workbook()
    book.active.append(["patient_id", "biopsy_date", "age", "sex", "Cr (µmol/L)", "uob", "smoker"])
    book.active.append([7, dt.datetime(2021, 4, 13), 50, "Female", 88.4, "(-)", True])
    book.active.append(["P2", dt.datetime(2021, 4, 3), 61, "Male", 221, "2+", None])
    book.save(tmp_path / "clinical.xlsx")
    assert values(load(), "creatinine") == pytest.approx([1.0, 2.5])
    assert values(load(), "uob") == ["-", "2+"]


@pytest.mark.parametrize(
    ("cells", "kind", "levels"),
    [
        (["1,5", "20", "NA", "-"], "continuous", ()),
        (["0", "1", "1"], "binary", ("0", "1")),
        (["2", "0", "3"], "ordered", ("0", "2", "3")),
        (["No", "YES", "y"], "binary", ("no", "yes")),
        (["++", "trace", "-", "+", "3+", "+/-"], "ordered", ("-", "±", "1+", "2+", "3+")),
        (["pos", "neg", "-"], "binary", ("negative", "positive")),
        (["≥60", "<30", "30-59"], "ordered", ("<30", "30-59", "≥60")),
        (["Severe", "mild", "None"], "ordered", ("None", "mild", "Severe")),
        (["FSGS", "IgAN", "igan", "IgAN", "MN"], "nominal", ("IgAN", "FSGS", "MN")),
        (["2021-04-03", "3 May 2021"], "date", ()),
        ([f"seen by team {letter}" for letter in "abcdef"], "text", ()),
    ],
)
def test_kinds(cells, kind, levels, load):
    data = load(one_column("x", cells))
    assert (data.columns["x"].kind, data.columns["x"].levels, data.problems) == (kind, levels, [])


def test_settings_give_kinds_and_levels(load):
    table = "patient_id,Ward No,Response\n1,1,CR\n2,7,nr\n3,7,PR\n4,12,?PR\n"
    data = load(
        table,
        settings='[clinical]\nkinds."Ward No" = "nominal"\nlevels.response = ["NR", "PR", "CR"]\n'
        '[statistics]\ncovariates = ["wieght"]',
    )
    assert data.columns["ward_no"].levels == ("1", "7", "12")
    assert values(data, "response") == ["CR", "NR", "PR", None]
    assert "row 5, column Response" in data.problems[0]
    assert "wieght" in data.problems[1]


@pytest.mark.parametrize(
    ("old", "new", "message", "held"),
    [
        (
            ",2.5,",
            ",86,",
            "row 3, column creatinine (mg/dL): This is outside",
            {"creatinine", "egfr"},
        ),
        (
            ",2.5,",
            ",<0.1,",
            "row 3, column creatinine (mg/dL): This is a limit",
            {"creatinine", "egfr"},
        ),
        (",61,", ",999,", "row 3, column age", {"age", "egfr"}),
        ("2021-04-03", "03/04/2021", "row 3, column biopsy_date: Day and month", {"biopsy_date"}),
        (
            "2+,\n",
            "2+,\nP2,2021-04-03,61,male,2.5,3+,\n",
            "row 4, column uob: clinical.csv, row 3",
            {"uob"},
        ),
    ],
)
def test_a_doubtful_cell_holds_only_what_needs_it(old, new, message, held, load):
    data = load(CLEAN.replace(old, new))
    [problem] = data.problems
    assert problem.startswith(f"clinical.csv, {message}")
    assert "P2" not in problem
    assert [set(record.holds) for record in data.records] == [set(), held]
    assert all(data.records[1].values[name] is None for name in held)


def test_egfr_is_not_guessed(load):
    table = "patient_id,age,sex,race,creatinine\n1,12,f,White,60\n2,50,m,Black,88.4\n"
    assert values(load(table), "egfr") == [None, pytest.approx(ckd_epi(1, 50, False))]
    old = load(table, settings="clinical.egfr_equation = 2009")
    assert values(old, "egfr")[1] == pytest.approx(ckd_epi(1, 50, False, 2009, black=True))
    assert "children" in old.notices[0]
    coded = load(table.replace(",f,", ",0,").replace(",m,", ",1,"))
    assert values(coded, "egfr") == [None, None]
    assert "male or female" in coded.problems[0]
    assert "egfr" not in load("patient_id,eGFR (5 years)\n1,50\n").columns


def test_urine_protein_and_its_ratio_stay_apart(load):
    data = load("patient_id,Proteinuria (mg/day),Proteinuria (mg/gCr)\n1,1500,800\n")
    assert values(data, "urine_protein") + values(data, "upcr") == pytest.approx([1.5, 0.8])


@pytest.mark.parametrize(
    "table", ["patient_id,MEST-C\n1,M1 E0 S1 T2-C0\n", "patient_id,M,E,S,T,C\n1,M1,0,1,t2,0\n"]
)
def test_mest_c(table, load):
    assert [values(load(table), f"mest_{letter}")[0] for letter in "mestc"] == list("10120")


def course(load, labs, dialysis=None, transplant=None, settings=""):
    def date(day):
        return "" if day is None else JAN_1 + dt.timedelta(day)

    data = load(
        f"patient_id,dialysis_date,transplant_date\n7,{date(dialysis)},{date(transplant)}\n",
        "patient_id,date,egfr\n" + "".join(f"07,{date(d)},{v}\n" for d, v in labs.items()),
        settings,
        slides={"007": {"007": JAN_1}},
    )
    assert data.problems == []
    return (*values(data, "egfr_slope"), *values(data, "egfr_decline"))


@pytest.mark.parametrize("settings", ["", "preset = 'lee2022'"])
@pytest.mark.parametrize(
    ("labs", "dialysis", "transplant", "slope", "decline"),
    [
        ({0: 60, 365: 60}, None, None, 0, "no"),
        ({0: 60, 200: 70}, None, None, None, None),
        ({0: 30, 365: 80, 400: 80}, None, 100, -30 * 365.25 / 365, "yes"),
        ({365: 80}, 100, None, None, "yes"),
        ({0: 30, 365: 30, 950: 5}, 900, -500, 0, "no"),
        ({0: 30, 365: 30}, -5, None, None, None),
        ({0: 30, 100: 9, 200: 25, 365: 7}, 2, None, -30 * 365.25 / 365, "yes"),
        ({0: 30, 100: 8, 200: 60, 365: 60}, 2, 150, -30 * 365.25 / 365, "yes"),
    ],
)
def test_slope(labs, dialysis, transplant, slope, decline, settings, load):
    assert course(load, labs, dialysis, transplant, settings) == (pytest.approx(slope), decline)


def test_the_slope_uses_all_values_and_lees_preset_two(load):
    labs = {-200: 99, -10: 60, 5: 59, 30: 58, 355: 65, 440: 49, 900: 30}
    line = np.polyfit([5, 30, 355, 440, 900], [59, 58, 65, 49, 30], 1)[0] * 365.25
    assert course(load, labs) == (pytest.approx(line), "yes")
    two = pytest.approx(6 * 365.25 / 350)
    assert course(load, labs, settings="preset = 'lee2022'") == (two, "no")


def test_later_values_show_that_a_dialysis_was_temporary(load):
    assert course(load, {0: 75, 3: 8, 40: 30, 120: 75, 365: 75}, dialysis=2) == (0, "no")


def test_a_slope_from_creatinine_starts_at_the_biopsys_value_and_ages_the_patient(load):
    data = load(CLEAN, "patient_id,date,creatinine\n7,2022-04-13,1.2\nP2,2022-04-03,>9\n")
    years = 365 / 365.25
    expected = (ckd_epi(1.2, 50 + years, True) - ckd_epi(1.0, 50, True)) / years
    assert values(data, "egfr_slope") == [pytest.approx(expected), None]
    assert set(data.records[1].holds) == {
        "egfr_slope",
        "egfr_decline",
        "kidney_event",
        "kidney_event_years",
    }
    assert [p[:34] for p in data.problems] == ["labs.csv, row 3, column creatinine"]


def test_dialysis_with_no_date_holds_the_slope(load):
    data = load("patient_id,egfr,egfr_1y,dialysis\n1,50,55,no\n2,20,25,yes\n")
    assert values(data, "egfr_slope") == [5, None]
    assert "dialysis_date" in data.problems[0]


@pytest.mark.parametrize(
    ("columns", "labs", "day", "ending"),
    [
        ({}, {0: 60, 200: 30, 300: 30}, 200, "progression"),
        ({}, {0: 60, 200: 50, 300: 30}, 300, "censored"),
        ({"last_seen": 500}, {0: 60, 200: 50}, 500, "censored"),
        ({"death_date": 400}, {0: 60, 200: 50}, 400, "death"),
        ({"death_date": 400, "dialysis_date": 350}, {0: 60, 200: 50}, 350, "progression"),
        ({"dialysis_date": 2}, {0: 75, 20: 8, 60: 20, 120: 75, 365: 75}, 365, "censored"),
        ({"transplant_date": 90, "last_seen": 500}, None, 90, "progression"),
        ({"dialysis_date": -1}, {0: 8, 200: 8}, None, None),
        ({}, {0: 60}, None, None),
    ],
)
def test_the_endpoint(columns, labs, day, ending, load):
    dates = [str(JAN_1 + dt.timedelta(own)) for own in columns.values()]
    data = load(
        f"{','.join(['patient_id', *columns])}\n{','.join(['7', *dates])}\n",
        labs and "patient_id,Days,GFR\n" + "".join(f"7,{d},{v}\n" for d, v in labs.items()),
        slides={"007": {"007": JAN_1}},
    )
    assert (data.problems, values(data, "kidney_event")) == ([], [ending])
    assert values(data, "kidney_event_years") == [day and day / 365.25]


def test_a_declared_time_dates_the_failure(load):
    data = load(
        "patient_id,fuyears,failure\n7,2.5,1\nP2,7.5,0\n",
        "patient_id,years,egfr\n7,0,50\n7,1,45\n7,3,90\nP2,0,50\nP2,1,49\n",
        'statistics.survival = [{ time = "fuyears", event = "failure" }]',
    )
    assert values(data, "egfr_slope") == pytest.approx([-5, -1])
    assert values(data, "kidney_event") == ["progression", "censored"]
    assert values(data, "kidney_event_years") == [2.5, 7.5]


def test_the_index_biopsy(load):
    later = dt.date(2022, 1, 1)
    slides = {"A": {"z": JAN_1, "y": later}, "B": {"1": None, "2": None}, "C": {"C": JAN_1}}
    slides |= {"D": {"1": None, "2": None}, "E": {"E": None}}
    table = (
        "patient_id,biopsy_id,biopsy_date,egfr\nA,,2022-01-02,30\nA,,2020-01-01,60\nB,,,50\n"
        "C,,2015-01-01,70\nD,1,2021-01-01,40\nD,2,2019-01-01,45\nF,,,90\n"
    )
    for rule, expected in (("first", {"A": 60, "D": 45}), ("last", {"A": 30, "D": 40})):
        data = load(table, settings=f'clinical.index_biopsy = "{rule}"', slides=slides)
        assert {r.patient_id: r.values["egfr"] for r in data.records if r.is_index} == expected
    assert "cannot be told" in data.left_out["B"]
    assert "biopsy_id or date" in data.left_out["C"]
    assert "no clinical row" in data.left_out["E"]


def test_kpmp(load):
    data = load(
        shared("data/clinical/kpmp.csv").read_text(encoding="utf-8-sig"),
        settings='[clinical.columns]\npatient_id = "Participant ID"\n'
        'egfr = "Baseline eGFR (ml/min/1.73m2)"',
    )
    assert (len(data.records), data.problems) == (705, [])
    assert sum(value is not None for value in values(data, "egfr")) == 588
    assert data.columns["age_years_binned"].levels[:2] == ("10-19 Years", "20-29 Years")
