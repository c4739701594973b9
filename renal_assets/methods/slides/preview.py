"""What would stop new slides, as far as their headers tell."""

import time
from collections.abc import Iterator

from renal_assets.errors import BadInputError
from renal_assets.imaging.readers import open_slide, require_opening
from renal_assets.steps.state import SlideState

_PATIENCE_SECONDS = 10


def pixel_sizes(slides: list[SlideState]) -> Iterator[tuple[SlideState, float | str]]:
    """Each slide's coarser side in µm, or why it cannot be opened, for as long as is bearable."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for slide in slides:
        if time.monotonic() > deadline:
            return
        try:
            require_opening(slide.file.path)
            with open_slide(slide.file.path, slide.file.mpp) as reader:
                yield slide, max(reader.mpp)
        except (BadInputError, OSError) as error:
            yield slide, str(error)
