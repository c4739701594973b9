"""Name a step's functions without importing their libraries, since planning needs none."""

import importlib
from collections.abc import Callable
from typing import Any


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, function: str) -> Callable[..., Any]:
        return lambda *given: getattr(importlib.import_module(self._name), function)(*given)


def deferred(package: str, *names: str) -> list[Any]:
    """Stand-ins for modules, each imported when one of its functions is first called."""
    return [_Module(f"{package}.{name}") for name in names]
