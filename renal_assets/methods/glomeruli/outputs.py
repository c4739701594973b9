"""The table and records of glomerulus clusters."""

from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.results.tables import Table


def scores_table(name: str, meaning: str) -> Table:
    return Table(
        name,
        "A row per glomerulus and cluster. A biopsy's score is the mean of its glomeruli's.",
        {
            "glomerulus_id": GLOMERULI.columns["glomerulus_id"],
            "feature": ("VARCHAR", "The cluster, as scores names it."),
            "score": ("DOUBLE", meaning),
        },
    )


GLOMERULUS_TABLE = scores_table("glomerulus_scores", "The classifier's probability of the cluster.")
