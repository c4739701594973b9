"""Match ids that were typed twice, or that a spreadsheet has changed."""

import re
from collections import defaultdict
from collections.abc import Iterable


def loose_key(identifier: str) -> str:
    """The id without its case, and without the zeros that a spreadsheet takes or adds."""
    number = re.fullmatch(r"0*(\d+?)(\.0)?", identifier)
    return number[1] if number else identifier.casefold()


class IdMatcher:
    """Finds the known id that a typed one stands for."""

    def __init__(self, known: Iterable[str]) -> None:
        self._by_key: dict[str, set[str]] = defaultdict(set)
        for identifier in known:
            self._by_key[loose_key(identifier)].add(identifier)

    def match(self, typed: str) -> str | None:
        """The same id, or else the only one that differs by case or leading zeros."""
        near = self._by_key.get(loose_key(typed), set())
        if typed in near:
            return typed
        return next(iter(near)) if len(near) == 1 else None
