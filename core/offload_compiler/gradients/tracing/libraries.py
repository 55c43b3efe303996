"""The libraries that may keep a value where Python cannot see it, such as in a C variable.

Once one has been *told* an active value, all that later comes out of it is tainted.
"""

import functools
import importlib.machinery
import os
import sys
import types
import weakref
from typing import Any

import numpy as np

FOREIGN = "ctypes"
"""A function pointer does not say which library it is from, so all are taken for one."""
FORTRAN = "fortran"
"""Nor do f2py's functions, modules and common blocks, whose class has this name."""
PROCESSES = "subprocess"
ENVIRONMENT = "environ"
_GROUPS = {
    **dict.fromkeys(["ctypes", "cffi", "cffi_backend"], FOREIGN),
    **dict.fromkeys(["subprocess", "shutil"], PROCESSES),
    **{name: name for name in ("dbm", "shelve", "socket", "sqlite3")},
}
_OF_THE_SYSTEM = {"system": PROCESSES, "popen": PROCESSES, "getenv": ENVIRONMENT}
_KEEP_NOTHING = frozenset(
    """jax jaxlib matplotlib mpmath numba numpy offload pandas pytest rich scipy sympy
    tqdm""".split()  # noqa: SIM905
)
"""Outside the objects that they are given and return."""


class Library:
    """What one gradient knows of it."""

    def __init__(self) -> None:
        self.token: float | None = None
        """A tainted number that stands for what it was told."""
        self.told_at = 0
        """In nanoseconds. It may have written any file that has changed since."""
        self.variables: list[Any] = []
        """Those of an image, which lists them."""
        self._shared: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def share(self, array: Any) -> None:
        """It may read and write this memory at any call. The tape keeps an active view alive."""
        while isinstance(array.base, np.ndarray) and array.base.dtype == array.dtype:
            array = array.base
        self._shared[id(array)] = array

    @property
    def arrays(self) -> list[Any]:
        return [*self.variables, *self._shared.values()]


def library_behind(value: Any) -> str | None:
    """Of a module, a class, a function or an object. It may be one that counts as the user's."""
    kind: Any = type(value)
    if kind is types.ModuleType:
        return _of_module(getattr(value, "__name__", ""))
    if isinstance(value, type):
        return _of_class(value)
    if callable(value) and ("__name__" in vars(kind) or kind.__module__ == "nanobind"):
        if (module := str(getattr(value, "__module__", None))) in ("os", os.name):
            return _OF_THE_SYSTEM.get(value.__name__)
        return _of_module(module)
    return _of_class(kind)


@functools.lru_cache(1024)
def _of_class(kind: type) -> str | None:
    if kind.__name__ == FORTRAN:
        return FORTRAN
    if kind is type(os.environ):
        return ENVIRONMENT
    return next(filter(None, (_of_module(str(each.__module__)) for each in kind.__mro__)), None)


@functools.lru_cache(1024)
def _of_module(module: str) -> str | None:
    package = module.partition(".")[0]
    name = package.lstrip("_")
    if name in _GROUPS:
        return _GROUPS[name]
    if module.startswith("numba.experimental"):
        return "jitclass"
    is_standard = package in sys.stdlib_module_names or name in sys.stdlib_module_names
    if is_standard or name in _KEEP_NOTHING or name.startswith("offload_"):
        return None
    return package if is_installed(module) or is_compiled(module) else None


def lender_of(array: Any) -> Any:
    """What owns its memory, if NumPy does not. That is the array itself, if it does not say."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    if array.base is None:
        return None if array.flags.owndata else array
    return array.base.obj if type(array.base) is memoryview else array.base


def is_installed(module: str) -> bool:
    return any("-packages" in path for path in _paths_to(module))


@functools.lru_cache(1024)
def is_compiled(module: str) -> bool:
    suffixes = tuple(importlib.machinery.EXTENSION_SUFFIXES)
    return any(path.endswith(suffixes) for path in _paths_to(module))


def _paths_to(module: str) -> list[str]:
    """Its file, and those of the packages around it."""
    parts = module.split(".")
    around = (sys.modules.get(".".join(parts[: n + 1])) for n in range(len(parts)))
    return [str(getattr(each, "__file__", None)) for each in around]
