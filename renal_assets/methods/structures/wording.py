"""Structures, as the report tells of them."""

NOTICE = (
    "The {stain} slides keep the detector of an earlier release, so that their scores stay. It "
    "misses most sclerosed glomeruli and the scarred cortex around them, which makes the sickest "
    "biopsies look healthier, and it uses no outline of scar, medulla or other tissue. "
    "`renal refit STUDY --segmenter` takes up the tissue model, and changes the scores."
)
