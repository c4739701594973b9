"""The table of patch clusters."""

from renal_assets.methods.glomeruli.outputs import scores_table

PATCH_TABLE = scores_table("patch_scores", "The cluster's probability, summed over 16 patches.")
