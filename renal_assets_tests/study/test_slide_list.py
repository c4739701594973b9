import datetime as dt

import openpyxl
import pytest

from renal_assets.errors import BadInputError
from renal_assets.study.conventions import Conventions
from renal_assets.study.slide_list import read_slide_list

SLIDES = ["007", "Bé 2", "c"]
CLEAN = """slide_id,patient_id,biopsy_date,stain,mpp,exclude
007,P1,2021-03-04,PAS,0.263,
Bé 2,P1,2022-01-25,H&E,0.5,no
c,P2,,trichrome,,yes
"""


def read(folder, text, encoding="utf-8", **options):
    (folder / "slides.csv").write_bytes(text.encode(encoding))
    return read_slide_list(folder, SLIDES, Conventions(**options))


def test_the_clean_list(tmp_path):
    details, notices = read(tmp_path, CLEAN)
    assert [(d.patient_id, d.biopsy_id, d.stain, d.mpp, d.exclude) for d in details.values()] == [
        ("P1", "P1_2021-03-04", "PAS", 0.263, False),
        ("P1", "P1_2022-01-25", "H&E", 0.5, False),
        ("P2", "P2", "trichrome", None, True),
    ]
    assert notices == []


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        ("Slides, 2021\n\n" + CLEAN.replace("\nc", "\n,,,,,\nc") + "\n\n", "utf-8"),
        (CLEAN.replace("slide_id,patient_id", " Slide ID , PATIENT_ID"), "utf-8"),
        (CLEAN.replace("007,", "7,").replace("c,P2,,", "C.svs,P2,NA,"), "utf-8"),
        (
            CLEAN.replace("PAS", "pas").replace("H&E", "HE").replace("trichrome", "Masson's"),
            "utf-8",
        ),
        (CLEAN.replace("2021-03-04", "04/03/2021").replace("2022-01-25", "25/01/22"), "utf-8"),
        (CLEAN.replace("2021-03-04", "3/4/2021").replace("2022-01-25", "1/25/2022"), "utf-8"),
        (CLEAN.replace("2021-03-04", "4 Mar 2021").replace("2022-01-25", "2022年1月25日"), "utf-8"),
        (CLEAN.replace("Bé 2,P1", "Be\u0301 2,p1"), "utf-8"),
    ],
)
def test_as_people_save_it(text, encoding, tmp_path):
    details, notices = read(tmp_path, text, encoding)
    assert (details, len(notices)) == (read(tmp_path, CLEAN)[0], encoding == "cp1252")


def test_excel(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Our slides"],
        CLEAN.splitlines()[0].split(","),
        [7, "P1", dt.datetime(2021, 3, 4), "PAS", 0.263],
        ["Bé 2", "P1", dt.date(2022, 1, 25), "H&E", 0.5, False],
        ["c", "P2", None, "trichrome", None, True],
    ):
        book.active.append(row)
    book.save(tmp_path / "slides.xlsx")
    from_excel = read_slide_list(tmp_path, SLIDES, Conventions())
    with pytest.raises(BadInputError, match="both"):
        read(tmp_path, CLEAN)
    (tmp_path / "slides.xlsx").unlink()
    assert from_excel == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2021-03-04", "03/04/2021", "row 2, column biopsy_date: Day and month"),
        ("2021-03-04", "March 2021", "row 2, column biopsy_date: This is not a whole date"),
        ("2021-03-04", "", "row 2, column biopsy_date: this is blank"),
        ("0.263", "20x", "row 2, column mpp: This is not a number"),
        ("0.263,", "0,263,no", "row 2 has more cells"),
        ("yes", "perhaps", "row 4, column exclude"),
        ("c,P2", "007,P2", "row 4, column slide_id: an earlier row"),
        ("exclude", "exlude", "If that is exclude"),
        ("patient_id", "mrn", "no patient_id column"),
        ("slide_id", "name", "no column headed slide_id"),
        ("P1,2021", '"P1,2021', "quotation mark"),
    ],
)
def test_what_is_ambiguous_is_named_without_the_patient(old, new, message, tmp_path):
    with pytest.raises(BadInputError, match=message) as raised:
        read(tmp_path, CLEAN.replace(old, new))
    assert "P1" not in str(raised.value)


def test_date_order_settles_a_doubt(tmp_path):
    details, _ = read(tmp_path, CLEAN.replace("2021-03-04", "03/04/2021"), date_order="mdy")
    assert details["007"].biopsy_date == "2021-03-04"


def test_who_a_slide_belongs_to(tmp_path):
    assert read_slide_list(tmp_path, SLIDES, Conventions())[0]["c"].patient_id == "c"
    details, notices = read(tmp_path, "slide_id,patient_id\n007,P1\nBé 2,P1\ngone,P2\n")
    assert [(d.patient_id, d.biopsy_id) for d in details.values()] == [
        ("P1", "P1"),
        ("P1", "P1"),
        (None, "c"),
    ]
    assert notices == ["slides.csv, row 4: no such slide file."]
