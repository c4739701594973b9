"""The defaults of earlier releases, and the papers' presets."""

from typing import Any

Sections = dict[str, dict[str, Any]]
EDITION = 3
"""Of the defaults. A study keeps those of its first fit, so that no upgrade changes its scores."""
IN_FLOATS: Sections = {"encoder": {"quantize": False}}
EARLIER_DEFAULTS: dict[int, Sections] = {
    1: {
        "tiles": {"normalizer": "levelled"},
        "words": {"damping": 16, "silhouette": True},
        **IN_FLOATS,
    },
    2: IN_FLOATS,
}
PRESETS: dict[str, Sections] = {
    "lee2022": {
        "tiles": {"mpp": 0.25, "normalizer": "reinhard"},
        "words": {"damping": 0, "silhouette": True},
        "encoder": {"from_segmenter": True, "quantize": False},
        "segmenter": {"mpp": 0.25},
        "clinical": {"slope": "two values"},
        "prediction": {"model": "forest"},
    },
    "sato2021": {
        "glomeruli": {
            "encoder": "nasnetalarge",
            "size": 331,
            "normalizer": "macenko",
            "damping": 0,
            "clustering": "umap",
            "trained_convolutions": 10,
            "average_turns": False,
            "surroundings": True,
            "per_cluster": 10,
            "restarts": 1,
            "split": "image",
            "saliency_channels": 0,
        },
        "patches": {"network": "autoencoder"},
        "statistics": {"log": []},
    },
}
