"""Files in published results that the report reads too."""

THUMBNAIL = "thumbnail.png"
BEFORE_AND_AFTER = "before_and_after.jpg"
WORD_MAP = "word_map.jpg"
LOG_PROBABILITIES = "log_probabilities.npy"
"""(glomeruli, 1 or 16 patches, clusters)."""
