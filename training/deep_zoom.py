"""Join one level of a Deep Zoom pyramid, as the Pathology Atlas publishes its slides."""

import math
from pathlib import Path

import numpy as np
import tifffile
from defusedxml import ElementTree
from PIL import Image


def stitch(descriptor: Path, full_mpp: float, halvings: int, out: Path) -> None:
    """Save the image of a .dzi file, halved this many times, as a tiled TIFF."""
    image = ElementTree.parse(descriptor).getroot()
    side, overlap = (int(image.get(key)) for key in ("TileSize", "Overlap"))
    width, height = (int(image[0].get(key)) for key in ("Width", "Height"))
    level = math.ceil(math.log2(max(width, height))) - halvings
    whole = Image.new("RGB", [math.ceil(n / 2**halvings) for n in (width, height)], "white")
    for path in sorted(descriptor.with_name(f"{descriptor.stem}_files").glob(f"{level}/*_*.*")):
        cell = map(int, path.stem.split("_"))
        with Image.open(path) as tile:
            whole.paste(tile, [max(index * side - overlap, 0) for index in cell])
    scale = {"resolution": (1e4 / (full_mpp * 2**halvings),) * 2, "resolutionunit": "CENTIMETER"}
    out.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(out, np.asarray(whole), tile=(256, 256), compression="jpeg", **scale)
