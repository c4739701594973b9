"""Files and names in published results that the report reads too."""

CLUSTERED = {
    "words": ("visual_dictionary", "tile_words"),
    "glomeruli": ("glomerulus_model", "glomerulus_scores"),
    "patches": ("patch_model", "patch_scores"),
}
"""By method, its model and the asset that it scores."""
THUMBNAIL = "thumbnail.png"
OUTLINES = "outlines.geojson"
BEFORE_AND_AFTER = "before_and_after.jpg"
WORD_MAP = "word_map.jpg"
LOG_PROBABILITIES = "log_probabilities.npy"
"""(glomeruli, 1 or 16 patches, clusters)."""
ALL_STAINS = "all"
GRADES_METHOD = "mest_c"
EXCLUDED_FOR = "The slide is excluded: "
SMALL_CROPS, SMALL_CROP_SIDE = "small", 160
"""A folder of a JPEG for each glomerulus, named by its index."""
