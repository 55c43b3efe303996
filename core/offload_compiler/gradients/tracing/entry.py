"""Where tracing starts. The modules that it imports register their tools and their stand-ins."""

import contextlib
import functools
import linecache
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from offload.errors import GradientError
from offload.runtime.selection import device as find_device
from offload_compiler.gradients.buffers import is_host
from offload_compiler.gradients.tracing import (  # noqa: F401
    builtins,
    classes,
    items,
    iteration,
    members,
    memos,
    numpy_objects,
    operators,
    placing,
)
from offload_compiler.gradients.tracing.calls import callee
from offload_compiler.gradients.tracing.devices import call_on
from offload_compiler.gradients.tracing.scopes import entered, here, module_of
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.jit.function import Jitted
from offload_compiler.jit.shadows import arrays_in


def callers_site() -> Site:
    """The nearest line that is not offload's own."""
    frame: Any = sys._getframe(1)
    while frame.f_back and _is_ours(frame):
        frame = frame.f_back
    return _site_at(frame, frame.f_lineno)


def _is_ours(frame: types.FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.startswith(("offload_compiler.", "offload.")) or module == "contextlib"


def _site_at(frame: types.FrameType, line: int) -> Site:
    return Site(filename := frame.f_code.co_filename, line, linecache.getline(filename, line))


@contextlib.contextmanager
def differentiating() -> Iterator[None]:
    """A refusal from a part that knows no site is blamed on the user's line that was running."""
    try:
        with entered():
            yield
    except GradientError as error:
        if error.filename is not None:
            raise
        lines = [each for each in traceback.walk_tb(error.__traceback__) if not _is_ours(each[0])]
        site = _site_at(*lines[-1]) if lines else callers_site()
        raise site.error(str(error), "").with_traceback(error.__traceback__) from None


def tracer(site: Site) -> Callable[[Any], Any]:
    """What a level calls its rules through, if there is another level outside."""
    return functools.partial(callee, site)


def run(site: Site, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """On the device of its Arrays. Its package counts as the user's own, wherever it lies."""
    scope, inner = here.scope, function
    while (wrapped := getattr(inner, "__func__", None) or getattr(inner, "func", None)) is not None:
        inner = wrapped
    is_function = type(inner) is types.FunctionType
    package = (module_of(inner) if is_function else type(inner).__module__).partition(".")[0]
    if package not in (*sys.stdlib_module_names, "offload", "offload_compiler", "numpy", "numba"):
        scope.packages.add(package)
    scope.roots = scope.roots or (function, args, kwargs)
    array = next(arrays_in((*args, *kwargs.values())), None)
    device = array.device if array is not None else scope.device or find_device()
    if array is None and not is_host(device) and not isinstance(inner, Jitted):
        return call_on(site, device, callee(site, function), args, kwargs)
    with scope.changed(device=device):
        return callee(site, function)(*args, **kwargs)
