"""Name functions without importing their libraries, so that planning and --help are quick."""

import importlib
from collections.abc import Callable
from typing import Any


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, function: str) -> Callable[..., Any]:
        return lambda *a, **k: getattr(importlib.import_module(self._name), function)(*a, **k)


def deferred(package: str, *names: str) -> list[Any]:
    """Stand-ins for modules, each imported when one of its functions is first called."""
    return [_Module(f"{package}.{name}") for name in names]
