"""`renal init`."""

from pathlib import Path

from renal_assets.cli.terminal import say
from renal_assets.errors import StudyError
from renal_assets.results.files import write_atomically
from renal_assets.study.discovery import find_files
from renal_assets.study.sheets import find_sheet
from renal_assets.study.starter import commented_settings, slide_list_for, with_blanks_filled

_FOR_EXCEL = "utf-8-sig"  # it needs the mark to see UTF-8


def init_study(root: Path, pattern: str | None) -> None:
    slide_list_for([], pattern)  # a bad pattern is refused before anything is written
    (root / "slides").mkdir(parents=True, exist_ok=True)
    _write_new(root / "study.toml", commented_settings(), "utf-8")
    existing = find_sheet(root, "slides")
    try:
        slides, _ = find_files(root)
    except StudyError as error:
        say(
            f"Kept {existing}."
            if existing
            else f"{error} Then `renal init` again writes slides.csv."
        )
        return
    text, unmatched = slide_list_for(slides, pattern)
    if not existing:
        _write_new(root / "slides.csv", text, _FOR_EXCEL)
    elif pattern and (filled := with_blanks_filled(existing.read_bytes(), text)):
        write_atomically(existing, filled.encode(_FOR_EXCEL, "surrogateescape"))
        say(f"Filled the blank rows of {existing}.")
    else:
        say(f"Kept {existing}.")
        return
    for slide_id in unmatched:
        say(f"The pattern does not fit {slide_id}. Fill in its row.", "yellow")


def _write_new(path: Path, text: str, encoding: str) -> None:
    try:
        with path.open("x", encoding=encoding) as stream:
            stream.write(text)
        say(f"Wrote {path}.")
    except FileExistsError:
        say(f"Kept {path}.")
