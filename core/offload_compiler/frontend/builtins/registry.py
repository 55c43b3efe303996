"""The one table of the functions that the compiler knows, by names such as "numpy.sort"."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from offload_compiler.frontend.frame import Handler


class Takes(enum.Enum):
    """What one form of a function is for. NumPy's may have several, and `numpy_calls` chooses."""

    ANYTHING = "the arguments as they are given"
    NUMBERS = "real numbers; it is applied to each element of arrays"
    COMPLEX = "numbers of which some are complex"
    ARRAYS = "whole arrays"
    TYPES = "dtypes, or values of which only the dtype matters"


@dataclass(frozen=True)
class Builtin:
    handlers: dict[Takes, Handler] = field(default_factory=dict)
    """The forms that emit IR themselves."""
    sources: dict[Takes, Any] = field(default_factory=dict)
    """Those that are written in the kernel language."""

    def takes(self, operands: Takes) -> bool:
        return operands in self.handlers or operands in self.sources


BUILTINS: dict[str, Builtin] = {}


def register(handlers: Mapping[str, Handler], takes: Takes | None = None) -> None:
    """By default NumPy's functions take numbers, and the others anything."""
    for name, handler in handlers.items():
        _put(BUILTINS.setdefault(name, Builtin()).handlers, name, takes, handler)


def register_sources(package: str, *modules: ModuleType, takes: Takes | None = None) -> None:
    """The functions in each module's `__all__` stand for the package's of the same names."""
    for module in modules:
        for short in module.__all__:
            name = f"{package}.{short}"
            _put(BUILTINS.setdefault(name, Builtin()).sources, name, takes, vars(module)[short])


def builtin(*names: str, takes: Takes | None = None) -> Callable[[Handler], Handler]:
    """`register`, as a decorator."""

    def decorate(handler: Handler) -> Handler:
        register(dict.fromkeys(names, handler), takes)
        return handler

    return decorate


def _put(forms: dict[Takes, Any], name: str, takes: Takes | None, function: Any) -> None:
    takes = takes or (Takes.NUMBERS if name.startswith("numpy.") else Takes.ANYTHING)
    assert takes not in forms, f"{name} is registered twice"
    forms[takes] = function
