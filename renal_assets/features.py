"""The names of scores that belong to numbered words or clusters, such as word_03."""

import re


def numbered(prefix: str, *indices: int) -> str:
    """The feature of the words or clusters with these indices, from 0."""
    return "_".join([prefix, *(f"{index + 1:02}" for index in indices)])


def numbers_in(feature: str) -> list[int]:
    """Those of its words or clusters, from 1."""
    return [int(part) for part in feature.split("_") if part.isdigit()]


def as_stored(typed: str) -> str:
    """A feature as people type it, such as "Word 3", under its own name."""
    found = re.fullmatch(r"([a-z]+)[ _]?(\d{1,4})", typed.lower())
    return numbered(found[1], int(found[2]) - 1) if found else typed.lower()
