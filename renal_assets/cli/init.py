"""`renal init`."""

from pathlib import Path

from renal_assets.cli.terminal import say
from renal_assets.errors import StudyError
from renal_assets.study.discovery import find_files
from renal_assets.study.sheets import find_sheet
from renal_assets.study.starter import commented_settings, slide_list_for


def init_study(root: Path, pattern: str | None) -> None:
    slide_list_for([], pattern)  # a bad pattern is refused before anything is written
    (root / "slides").mkdir(parents=True, exist_ok=True)
    _write_new(root / "study.toml", commented_settings(), "utf-8")
    if existing := find_sheet(root, "slides"):
        say(f"Kept {existing}.")
        return
    try:
        slides, _ = find_files(root)
    except StudyError as error:
        say(f"{error} Then `renal init` again writes slides.csv.")
        return
    text, unmatched = slide_list_for(slides, pattern)
    _write_new(root / "slides.csv", text, "utf-8-sig")  # Excel needs the mark to see UTF-8
    for slide_id in unmatched:
        say(f"The pattern does not fit {slide_id}. Fill in its row.", "yellow")


def _write_new(path: Path, text: str, encoding: str) -> None:
    try:
        with path.open("x", encoding=encoding) as stream:
            stream.write(text)
        say(f"Wrote {path}.")
    except FileExistsError:
        say(f"Kept {path}.")
