"""The classes that a segmenter tells apart."""

GLOMERULUS, SCLEROSED = "glomerulus", "sclerosed_glomerulus"
GLOMERULI = (GLOMERULUS, SCLEROSED)
OTHER_STRUCTURES = ("arteriole", "tubule", "interstitium")
STRUCTURES = ("other", *reversed(OTHER_STRUCTURES), *GLOMERULI)
"""The first is the background. Where outlines overlap, the later class stands."""

NO_TISSUE, PRESERVED, SCARRED = "no_tissue", "preserved_cortex", "scarred_cortex"
MEDULLA, OTHER_TISSUE = "medulla", "other_tissue"
COMPARTMENTS = (NO_TISSUE, PRESERVED, SCARRED, MEDULLA, OTHER_TISSUE)
CORTEX = "cortex"
"""An outline of cortex that does not say whether it is scarred."""
REGIONS = (CORTEX, *COMPARTMENTS[1:], NO_TISSUE)
"""What an outline can say of compartments. Where outlines overlap, the later class stands."""

TISSUE_HEADS = (("other", *GLOMERULI), COMPARTMENTS)
"""The tissue model gives each pixel one class of each."""

COLOURS = {
    GLOMERULUS: (0, 158, 115),
    SCLEROSED: (213, 94, 0),
    "arteriole": (204, 121, 167),
    "tubule": (86, 180, 233),
    "interstitium": (240, 228, 66),
    CORTEX: (0, 114, 178),
    PRESERVED: (0, 114, 178),
    SCARRED: (240, 228, 66),
    MEDULLA: (64, 224, 208),
} | dict.fromkeys(("complete", "ignore", "other", OTHER_TISSUE, NO_TISSUE), (128, 128, 128))
