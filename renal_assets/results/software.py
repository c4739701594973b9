"""The versions that decide a result."""

import functools
import platform
from importlib import metadata

_PACKAGES = ("renal-assets", "torch", "timm", "scikit-learn", "umap-learn", "statsmodels")
_BELOW_THEM = ("numpy", "scipy", "pandas", "opencv-python-headless", "openslide-bin")


@functools.cache
def software() -> str:
    return ", ".join(f"{name} {metadata.version(name)}" for name in _PACKAGES)


def versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in (*_PACKAGES, *_BELOW_THEM)}
    return packages | {"Python": platform.python_version()}
