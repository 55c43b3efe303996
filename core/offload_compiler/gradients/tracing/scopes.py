"""What a thread's tracing knows besides the tape, while its outermost gradient is taken."""

import contextlib
import functools
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

from offload.runtime.device import Device
from offload_compiler.gradients.levels import current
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
        self.files: dict[str | None, float] = {}
        """The tokens of the files that active values were written to."""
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


@functools.lru_cache(1024)
def _is_a_library(module: str) -> bool:
    package = module.partition(".")[0]
    path = str(getattr(sys.modules.get(package), "__file__", None))
    is_ours = package == "offload" or package.startswith("offload_")
    is_standard = package in sys.stdlib_module_names and (
        path == "None" or path.startswith((sys.base_prefix, sys.base_exec_prefix))
    )
    is_installed = "-packages" in path + str(getattr(sys.modules.get(module), "__file__", ""))
    return is_ours or is_standard or is_installed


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
