"""The versions that decide a result."""

import functools
from importlib import metadata

_PACKAGES = ("renal-assets", "torch", "timm", "scikit-learn", "umap-learn", "statsmodels")


@functools.cache
def software() -> str:
    return ", ".join(f"{name} {metadata.version(name)}" for name in _PACKAGES)
