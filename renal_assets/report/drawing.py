"""Figures as PNG and SVG files, drawn again only when their data change."""

import functools
import logging
import math
import textwrap
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from renal_assets.imaging.pictures import thumbnail
from renal_assets.imaging.readers import Pixels
from renal_assets.report.site import Site, with_download
from renal_assets.report.sources import Row, slug

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"
_JAPANESE = "matplotlib_fontja/fonts/ipaexg.ttf"
_STYLE: Any = {
    "text.parse_math": False,  # a user's dollar signs are text
    "svg.fonttype": "none",
    "svg.hashsalt": "renal-assets",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class Figures:
    """The figures of one stain. `shown` has the path, title and caption of each."""

    def __init__(self, site: Site, stain: str, synthetic: bool) -> None:
        self.site, self.stain, self._synthetic = site, stain, synthetic
        self.shown: dict[str, Row] = {}

    def add(
        self, name: str, title: str, caption: str, inputs: object, draw: Callable[["Figure"], None]
    ) -> None:
        stem = f"{slug(self.stain)}-{name}"

        def make(folder: Path) -> None:
            import matplotlib
            from matplotlib.figure import Figure

            folder.mkdir()
            with (
                matplotlib.rc_context(_STYLE | {"font.family": _fonts()}),
                warnings.catch_warnings(),
            ):
                warnings.simplefilter("ignore", UserWarning)  # of letters that the font lacks
                draw(figure := Figure(layout="constrained"))
                if self._synthetic:
                    figure.suptitle("Synthetic data", x=0.995, ha="right", color=GREY, size=8)
                figure.savefig(folder / f"{stem}.png", dpi=150, pil_kwargs={"compress_level": 1})
                figure.set_layout_engine("none")
                figure.savefig(folder / f"{stem}.svg", dpi=150, metadata={"Date": None})
            for suffix in ("png", "svg"):
                with_download(folder / f"{stem}.{suffix}")

        self.site.keep(f"figures/{stem}", (inputs, self._synthetic), make)
        self.shown[name] = {
            "path": f"figures/{stem}/{stem}",
            "title": title,
            "caption": caption,
            "stain": self.stain,
        }


@functools.cache
def _fonts() -> list[str]:
    """matplotlib's own has no Chinese or Japanese characters. An SVG may use the reader's."""
    from matplotlib.font_manager import fontManager

    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # it has no bold
    fontManager.addfont(str(metadata.distribution("matplotlib-fontja").locate_file(_JAPANESE)))
    return ["DejaVu Sans", "IPAexGothic", "sans-serif"]


def panels(figure: "Figure", count: int, across: int, size: tuple[float, float]) -> list[Any]:
    across = min(across, count)
    down = math.ceil(count / across)
    figure.set_size_inches(across * size[0], down * size[1])
    return [figure.add_subplot(down, across, index + 1) for index in range(count)]


def picture_grid(
    figure: "Figure",
    rows: Sequence[Sequence[Pixels]],
    labels: Sequence[str],
    headings: Sequence[str],
    colours: Sequence[str] = (),
) -> None:
    """Rows of square pictures, in as many equal groups of columns as there are `headings`."""
    side, columns = 120, len(rows[0])
    group, gap = columns // len(headings), 14
    sheet = np.full(
        (len(rows) * (side + 3), columns * (side + 3) + gap * (len(headings) - 1), 3), 255, np.uint8
    )
    for (row, column), _ in np.ndenumerate(np.empty((len(rows), columns))):
        top, left = row * (side + 3), column * (side + 3) + gap * (column // group)
        sheet[top : top + side, left : left + side] = thumbnail(rows[row][column], side)
    margin = 0.3 + 0.075 * max(min(36, len(label.encode())) for label in labels)
    width, height = sheet.shape[1] / 170, len(sheet) / 170
    figure.set_layout_engine("none")
    figure.set_size_inches(size := (margin + width + 0.1, height + 0.5))
    axes = figure.add_axes((margin / size[0], 0.05 / size[1], width / size[0], height / size[1]))
    axes.imshow(sheet, interpolation="none")
    middles = (np.arange(len(rows)) + 0.5) * (side + 3)
    axes.set_yticks(middles, [wrapped(label) for label in labels])
    axes.set_xticks((np.arange(len(headings)) + 0.5) * (group * (side + 3) + gap), headings)
    if colours:
        axes.barh(middles, 12, side, left=-16, color=colours)
        axes.set_xlim(-18, sheet.shape[1])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_frame_on(False)


def wrapped(text: str, width: int = 36) -> str:
    """In up to three lines. A longer text loses its middle, as names often differ at the end."""
    widths = [1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text]
    width = max(4, round(width * len(text) / max(sum(widths), 1)))
    lines = textwrap.wrap(text, width)
    return "\n".join(lines if len(lines) < 4 else [lines[0], f"{lines[1]}…", text[-width:]])
