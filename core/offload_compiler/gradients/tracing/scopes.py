"""What a thread's tracing knows besides the tape, while its outermost gradient is taken."""

import collections
import contextlib
import functools
import sys
import threading
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from offload.runtime.device import Device
from offload_compiler.gradients.levels import current
from offload_compiler.gradients.tracing import libraries
from offload_compiler.gradients.tracing.libraries import Library
from offload_compiler.jit.kernels import Options

_DEFAULTS = Options("default", True, "default", is_strict=False)


class Scope:
    def __init__(self) -> None:
        self.device: Device | None = None
        """Where regions run. None for the default device."""
        self.keeps_arrays = False
        """Whether that device's Arrays stand in for NumPy's arrays."""
        self.options = _DEFAULTS
        self.packages: set[str] = set()
        """Those that count as the user's own, though they be installed."""
        self.marks: dict[int, tuple[Any, float]] = {}
        """By its id, an object that was made from active values, such as text or a spline. With it
        goes a tainted number, its token, which stands for what it holds."""
        self.text: float | None = None
        """The token of all arrays of text, once one was made from active values."""
        self.files: dict[str | None, Any] = {}
        """For a file that active values were written to, its token or the array that maps it."""
        self.libraries: dict[str, Library] = collections.defaultdict(Library)
        self.knows_views = False
        """Whether the libraries have those views of their memory that were made beforehand."""
        self.roots: tuple[Any, ...] = ()
        """The function and its arguments."""
        self.assigned: set[int] = set()
        """The ids of what it has put in attributes, dicts and globals."""
        self.kept: Any = None
        """The Reach of what it keeps from earlier calls, once that was needed."""
        self.pending: list[Any] = []
        """The watches of calls that other threads are still working on."""
        self.callees: dict[Any, Any] = {}
        self.plain_attributes: set[tuple[type, str]] = set()
        self.captures: dict[Any, Any] = {}
        self.graphs: dict[Any, list[Any]] = {}

    @contextlib.contextmanager
    def changed(self, **settings: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in settings}
        vars(self).update(settings)
        try:
            yield
        finally:
            vars(self).update(before)

    def owns(self, module: str) -> bool:
        return module.partition(".")[0] in self.packages or not _is_a_library(module)

    def share_views(self, arrays: Iterable[Any]) -> None:
        """Each with the library whose memory it is, if any. Only f2py does not say so."""
        for array in arrays:
            if type(array) is np.ndarray and (lender := libraries.lender_of(array)) is not None:
                is_unknown = isinstance(lender, np.ndarray)
                if name := libraries.FORTRAN if is_unknown else self.library_behind(lender):
                    self.libraries[name].share(array)

    def library_behind(self, value: Any) -> str | None:
        """None if Python sees all that it keeps."""
        name = libraries.library_behind(value)
        if name in self.packages:
            kinds = (value if isinstance(value, type) else type(value)).__mro__
            modules = [getattr(each, "__module__", None) for each in (value, *kinds)]
            return name if any(libraries.is_compiled(str(each)) for each in modules) else None
        return name


@functools.lru_cache(1024)
def _is_a_library(module: str) -> bool:
    package = module.partition(".")[0]
    path = str(getattr(sys.modules.get(package), "__file__", None))
    is_ours = package == "offload" or package.startswith("offload_")
    is_standard = package in sys.stdlib_module_names and (
        path == "None" or path.startswith((sys.base_prefix, sys.base_exec_prefix))
    )
    return is_ours or is_standard or libraries.is_installed(module)


def module_of(function: types.FunctionType) -> str:
    """Not its `__module__`, which a wrapper copies."""
    return str(function.__globals__.get("__name__"))


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.scope = Scope()


here = _PerThread()


@contextlib.contextmanager
def entered() -> Iterator[Scope]:
    """A gradient within another shares its scope."""
    outer = here.scope
    here.scope = Scope() if current() is None else outer
    try:
        yield here.scope
    finally:
        here.scope = outer
