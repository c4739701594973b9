"""How sharp a slide's tissue is."""

import cv2
import numpy as np

from renal_assets.imaging.readers import Pixels

FOCUS_MPP = 1.0
MIN_SHARPNESS = 0.35


def sharpness(patch: Pixels) -> float:
    """Contrast of the finest detail over that of coarser detail, so stain strength cancels."""
    grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, medium, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.6, 1.2, 3.0))
    return float((fine - medium).std() / max((medium - coarse).std(), 1e-3))


def blurred_share(patches: Pixels) -> float:
    """The share of (n, height, width, 3) patches, at 1 µm/px or coarser, that is out of focus."""
    return float(np.mean([sharpness(patch) < MIN_SHARPNESS for patch in patches]))
