"""Spellings of one stain are one stain."""

import re
import unicodedata

UNSPECIFIED = "unspecified"

_SPELLINGS = {
    "H&E": "he hande hematoxylineosin haematoxylineosin hematoxylinandeosin haematoxylinandeosin",
    "PAS": "pas periodicacidschiff",
    "trichrome": "tri trichrome mt mtc masson massons massontrichrome massonstrichrome",
    "silver": "sil silver jones jonessilver jms pam pams pasm jonesmethenaminesilver",
    UNSPECIFIED: UNSPECIFIED,
}
_STAINS = {key: stain for stain, keys in _SPELLINGS.items() for key in keys.split()}


def stain_name(spelling: str) -> str:
    """The usual name of a kidney stain. Any other is upper-cased, without its punctuation."""
    key = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", spelling).casefold())
    return _STAINS.get(key, key.upper() or UNSPECIFIED)
