"""What is past a limit is refused quickly, in a process whose memory is capped."""

import subprocess
import sys
import zipfile

import openpyxl
import pytest

ENTITIES = '<!DOCTYPE x [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]>'
SCRIPT = """
import resource, sys
from pathlib import Path
from renal_assets.errors import BadInputError
from renal_assets.results.model_file import read_model_file
from renal_assets.study.annotations.outlines import read_outlines
from renal_assets.study.conventions import Conventions
from renal_assets.study.sheets import read_sheet
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        if path.suffix == ".renal":
            read_model_file(path)
        elif path.suffix in (".csv", ".xlsx"):
            read_sheet(path, ["id"], Conventions())
        else:
            read_outlines(path, {})
    except BadInputError as error:
        print(path.name, error)
"""


def bomb(path, megabytes):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("x", "w") as part,
    ):
        for _ in range(megabytes):
            part.write(bytes(1_000_000))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_limits(tmp_path):
    (tmp_path / "vertices.geojson").write_text("[" + "[0,0]," * 3_100_000 + "[0,0]]")
    (tmp_path / "entities.xml").write_text(f"{ENTITIES}<Annotations>&b;</Annotations>")
    (tmp_path / "nan.geojson").write_text(
        '{"type":"Polygon","coordinates":[[[0,0],[NaN,1],[5,5],[0,9],[0,0]]]}'
    )
    (tmp_path / "rows.csv").write_text("id\n" + "1\n" * 1_000_001)
    for name, size in (("bytes.csv", 50_000_001), ("bytes.geojson", 200_000_001)):
        with (tmp_path / name).open("wb") as stream:
            stream.truncate(size)
    bomb(tmp_path / "packed.xlsx", 301)
    bomb(tmp_path / "packed.renal", 1001)
    book = openpyxl.Workbook()
    book.active.append(["id"])
    book.save(plain := tmp_path / "plain.xlsx")
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(tmp_path / "entities.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(b"<worksheet", f"{ENTITIES}<worksheet".encode())
            )
    said = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path], text=True)
    found = dict(line.split(" ", 1) for line in said.splitlines())
    causes = dict.fromkeys(["rows.csv", "bytes.csv", "bytes.geojson", "packed.xlsx"], "limit")
    causes |= {"vertices.geojson": "vertices", "entities.xml": "entities", "packed.renal": "limit"}
    causes |= {"entities.xlsx": "damaged", "nan.geojson": "cannot be read"}
    assert found.keys() == causes.keys()
    assert [name for name in causes if causes[name] not in found[name]] == []
