"""Find the slide and annotation files of a study, without opening them."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from renal_assets.errors import StudyError

_SLIDE_SUFFIXES = (
    *(".ome.tif", ".ome.tiff", ".ome.btf", ".tif", ".tiff", ".btf", ".png", ".jpg", ".jpeg"),
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".svslide", ".dcm"),
)
# Listed so that they show as failed, with the cause, instead of going unnoticed.
_FOREIGN_SUFFIXES = (
    *(".czi", ".isyntax", ".i2syntax", ".vsi", ".vms", ".vmu", ".kfb", ".sdpc", ".qptiff"),
    *(".nd2", ".lif", ".jp2", ".bmp"),
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def slide_id_of(name: str) -> str:
    """A file's name without its extension."""
    name = unicodedata.normalize("NFC", name)
    for suffix in (*_SLIDE_SUFFIXES, *_FOREIGN_SUFFIXES):
        if name.lower().endswith(suffix):
            return name[: -len(suffix)]
    return name


def find_files(root: Path) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    """Slides (files or DICOM folders) and annotation files, each by the slide id in its name."""
    folder = root / "slides"
    if not folder.is_dir():
        raise StudyError(f"There is no folder {folder}. Create it, or mount the share.")
    slides: dict[str, list[Path]] = defaultdict(list)
    annotations = defaultdict(list)
    for path in _walk(folder):
        if path.suffix.lower() == ".dcm" and path.parent != folder:
            if path.parent not in slides[name := slide_id_of(path.parent.name)]:
                slides[name].append(path.parent)
        elif path.name.lower().endswith((*_SLIDE_SUFFIXES, *_FOREIGN_SUFFIXES)):
            slides[slide_id_of(path.name)].append(path)
        elif path.suffix.lower() == ".geojson":
            annotations[slide_id_of(path.stem)].append(path)
    if not slides:
        raise StudyError(f"There are no slides in {folder}. Add some, or mount the share.")
    apart = defaultdict(list)
    if os.path.lexists(root / "annotations"):
        for path in _walk(root / "annotations"):
            if path.suffix.lower() in (".geojson", ".json"):
                apart[slide_id_of(path.stem)].append(path)
    return dict(sorted(slides.items())), annotations | apart


def why_unreadable(paths: list[Path]) -> str | None:
    """What is wrong with the files that bear one slide id, as far as their names tell."""
    path, *others = paths
    if others:
        return f"{len(paths)} files have this name. Rename or remove all but one."
    if not path.exists():
        return "The link leads nowhere. Mend it, or mount the share."
    if path.is_dir():
        return None
    if path.suffix.lower() in _FOREIGN_SUFFIXES:
        return f"{path.suffix} files cannot be read. Export the slide as OME-TIFF or SVS."
    if path.suffix.lower() == ".dcm":
        return "Put each DICOM slide's files in a folder named after the slide."
    return None


def parts_of(slide: Path) -> list[Path]:
    """Every file that holds a part of the slide."""
    if slide.is_dir():
        return [path for path in _visible(slide) if path.suffix.lower() == ".dcm"]
    if slide.suffix.lower() == ".mrxs" and (data := slide.resolve().with_suffix("")).is_dir():
        return [
            slide,
            *(path for path in _visible(data) if path.suffix.lower() in (".dat", ".ini")),
        ]
    return [slide]


def _visible(folder: Path) -> list[Path]:
    names = sorted(os.listdir(folder))
    return [folder / n for n in names if not n.startswith((".", "~$")) and n not in _SYSTEM_FOLDERS]


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Files at any depth, through links. A folder that cannot be listed is never taken as empty."""
    try:
        entries = _visible(folder)
    except OSError as error:
        raise StudyError(f"{folder} cannot be listed: {error.strerror}.") from error
    above |= {folder.resolve()}
    for entry in entries:
        if not entry.is_dir():
            if not entry.suffix and not entry.exists():
                raise StudyError(f"The link {entry} leads nowhere. Mount the share, or remove it.")
            yield entry
        elif entry.resolve() not in above:
            yield from _walk(entry, above)
