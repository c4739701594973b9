"""Which structure a class name stands for."""

import re
import unicodedata
from collections.abc import Mapping

_NAMES = {
    "cortex": "(renal |kidney )?cortex",
    "preserved_cortex": "preserved cortex",
    "scarred_cortex": "(scarred|fibrotic|atrophic) cortex|ifta",
    "medulla": "(renal |kidney |inner |outer )?medulla",
    "other_tissue": "other tissue|fat|muscle|tumou?r",
    "no_tissue": "no tissue",
    "ignore": "ignored?|exclude",
    "complete": "complete|fully annotated",
    "sclerosed_glomerulus": "gsg|(global(ly)? )?(sclero[st](ed|ic)|obsolescent) glom\\w*"
    "|glom\\w* (global(ly)? )?sclero[st](ed|ic|is)|global (glomerulo)?sclerosis",
    "glomerulus": "((open|normal|healthy|non ?(global(ly)? )?sclero\\w+|segmental\\w*( "
    "sclero\\w+)?|crescentic) )?"
    "(gloms?|glomerul(us|i|e|es|o|os)|糸球体)( (open|normal|healthy))?",
    "arteriole": "arterioles?|artery|arteries( (and )?arterioles)?|vessels?",
    "interstitium": "interstitium|stroma",
    "tubule": "((proximal|distal) )?tubules?",
    "other": "other",
}


def structure_of(labels: tuple[str, ...], classes: Mapping[str, str]) -> str | None:
    """By the user's `classes`, then by the usual names. `Ignore*` and `Cortex: scar` count."""
    own = {_plain(name): structure for name, structure in classes.items()}
    texts = [text for label in labels if label for text in (label, label.split(":")[0])] or [""]
    for text in map(_plain, texts):
        unnumbered = re.sub(r" ?\d+$", "", text)
        if found := own.get(text) or (unnumbered and own.get(unnumbered)):
            return found
        for structure, pattern in _NAMES.items():
            if re.fullmatch(pattern, unnumbered):
                return structure
    return None


def _plain(label: str) -> str:
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFKC", label).casefold()).strip()
