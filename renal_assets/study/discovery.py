"""Find the slide and annotation files of a study."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from renal_assets.errors import StudyError

_SLIDE_SUFFIXES = (
    *(".ome.tif", ".ome.tiff", ".ome.btf", ".tif", ".tiff", ".btf", ".png", ".jpg", ".jpeg"),
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".svslide", ".dcm", ".czi"),
)
# Listed so that they show as failed, with the cause, instead of going unnoticed.
_FOREIGN_SUFFIXES = (
    *(".isyntax", ".i2syntax", ".vsi", ".vms", ".vmu", ".kfb", ".sdpc", ".qptiff"),
    *(".nd2", ".lif", ".jp2", ".bmp", ".avs"),
)
_BESIDE_A_SLIDE = (".geojson", ".geojson.gz", ".geojson.zip", ".ndpa", ".annotations")
_ANNOTATIONS = (*_BESIDE_A_SLIDE, ".json", ".json.gz", ".xml", ".zip")
_CROP_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def printable(name: str) -> str:
    """With a question mark for each byte that is not UTF-8, as old shares write accents."""
    return name.encode(errors="replace").decode()


def slide_id_of(name: str) -> str:
    """A file's name without its extension."""
    name = unicodedata.normalize("NFC", printable(name))
    for suffix in (*_SLIDE_SUFFIXES, *_FOREIGN_SUFFIXES):
        if name.lower().endswith(suffix):
            return name[: -len(suffix)]
    return name


def find_files(root: Path) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    """Slides (files or DICOM folders) and annotation files, each by the slide id in its name."""
    folder = root / "slides"
    crops = find_crop_folders(root)
    if not folder.is_dir() and (not crops or os.path.lexists(folder)):
        raise StudyError(f"There is no folder {folder}. Create it, or mount the share.")
    slides: dict[str, list[Path]] = defaultdict(list)
    annotations = defaultdict(list)
    for path in _walk(folder) if folder.is_dir() else ():
        if (is_dicom := _is_dicom(path)) and path.parent != folder:
            if path.parent not in slides[name := slide_id_of(path.parent.name)]:
                slides[name].append(path.parent)
        elif is_dicom or path.name.lower().endswith((*_SLIDE_SUFFIXES, *_FOREIGN_SUFFIXES)):
            slides[slide_id_of(path.name)].append(path)
        elif path.name.lower().endswith(_BESIDE_A_SLIDE) or _is_annotation_xml(path):
            annotations[_annotated(path)].append(path)
    for name, path in crops.items():
        slides.setdefault(name, [path])
    if not slides:
        raise StudyError(f"There are no slides in {folder}. Add some, or mount the share.")
    apart = defaultdict(list)
    if os.path.lexists(root / "annotations"):
        for path in _walk(root / "annotations"):
            if path.name.lower().endswith(_ANNOTATIONS):
                apart[_annotated(path)].append(path)
    return dict(sorted(slides.items())), annotations | apart


def unread_annotations(root: Path) -> list[str]:
    """A notice for each kind of file in annotations/ that is not read."""
    files = _walk(root / "annotations") if (root / "annotations").is_dir() else ()
    others = Counter(p.suffix.lower() for p in files if not p.name.lower().endswith(_ANNOTATIONS))
    return [
        f"annotations/ has {count} {printable(suffix)} files, which are not read. Export outlines "
        "as GeoJSON."
        for suffix, count in sorted(others.items())
    ]


def _annotated(path: Path) -> str:
    """The id of the slide that the file is named after."""
    suffix = max((own for own in _ANNOTATIONS if path.name.lower().endswith(own)), key=len)
    return slide_id_of(path.name[: -len(suffix)])


def _is_dicom(path: Path) -> bool:
    """An archive names its files by a number or a UID, with no extension."""
    if path.suffix[1:].isdecimal() or not path.suffix:
        if path.name == "DICOMDIR" or not path.is_file() or not os.access(path, os.R_OK):
            return False
        with path.open("rb") as stream:
            return stream.read(132)[128:] == b"DICM"
    return path.suffix.lower() == ".dcm"


def find_crop_folders(root: Path) -> dict[str, Path]:
    """The folders in glomeruli/, by the slide id that each is named after."""
    if not os.path.lexists(folder := root / "glomeruli"):
        return {}
    if not folder.is_dir():
        raise StudyError(f"{folder} is no folder. Mount the share, or remove it.")
    if _pictures_in(folder):
        raise StudyError(f"Put the crops in {folder} in a folder for each slide, named after it.")
    return {slide_id_of(path.name): path for path in _visible(folder) if not path.is_file()}


def crop_files(folder: Path) -> list[Path]:
    """The pictures in one slide's folder of crops, at any depth."""
    return [path for path in _walk(folder) if path.suffix.lower() in _CROP_SUFFIXES]


def _pictures_in(folder: Path) -> list[Path]:
    return [p for p in _visible(folder) if p.suffix.lower() in _CROP_SUFFIXES and p.is_file()]


def _is_annotation_xml(path: Path) -> bool:
    """Scanners leave other XML beside their slides."""
    if path.suffix.lower() != ".xml" or not path.exists():
        return False
    with path.open("rb") as stream:
        return bool(re.search(rb"<(ASAP_)?[Aa]nnotations\b", stream.read(4096).replace(b"\0", b"")))


def why_unreadable(paths: list[Path]) -> str | None:
    """What is wrong with the files that bear one slide id, as far as their names tell."""
    path, *others = paths
    if others:
        return f"{len(paths)} files have this name. Rename or remove all but one."
    if printable(str(path)) != str(path):
        return "The file's name is not UTF-8. Rename it, or mount the share with iocharset=utf8."
    if not path.exists():
        return "The link leads nowhere. Mend it, or mount the share."
    if path.is_dir():
        return None
    if path.suffix.lower() in _FOREIGN_SUFFIXES:
        return f"{path.suffix} files cannot be read. Export the slide as OME-TIFF or SVS."
    if _is_dicom(path):
        return "Put each DICOM slide's files in a folder named after the slide."
    return None


def parts_of(slide: Path) -> list[Path]:
    """Every file that holds a part of the slide."""
    if slide.is_dir():
        series = list(filter(_is_dicom, _visible(slide)))
        return series or crop_files(slide)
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
