"""A call of an `ol.jit` function or of one of Numba's, which chooses its own device and options."""

import functools
import types
from collections.abc import Callable
from typing import Any

from offload.runtime.places import Place as Where
from offload.runtime.queue import Queue
from offload_compiler.api.callables import is_for_cpu
from offload_compiler.gradients.tracing.calls import callee, way_for
from offload_compiler.gradients.tracing.devices import call_on
from offload_compiler.gradients.tracing.programs import program_of
from offload_compiler.gradients.tracing.scopes import here, module_of
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.jit.function import Jitted, settings_of
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.numba_arithmetic import for_python
from offload_compiler.jit.numba_dialect import dialect_of, has_signatures, with_signatures
from offload_compiler.jit.shadows import arrays_in, device_of


@way_for(Jitted)
def _of_jitted(site: Site, jitted: Any) -> Any:
    on, options = settings_of(jitted)
    return _placed(site, jitted.py_func, jitted.dispatcher, on, options)


@way_for(object)
def _of_numbas(site: Site, function: Any) -> Any:
    if not is_for_cpu(function):
        return None
    options = here.scope.options
    options = options._replace(dialect=dialect_of(function, options.dialect))
    return _placed(site, function.py_func, function, None, options)


def _placed(
    site: Site, function: types.FunctionType, dispatcher: Any, on: Where, options: Options
) -> Any:
    here.scope.packages.add(module_of(function).partition(".")[0])
    options = options._replace(is_strict=False)
    run: Any = program_of(function, options)
    if run is not None and options.dialect and has_signatures(dispatcher):
        declared = with_signatures(dispatcher, functools.partial(_without_place, run))
        run = functools.partial(callee(site, declared), None)
    return run and functools.partial(_call, site, run, on, options)


def _without_place(run: Callable[..., Any], _: Any, /, *args: Any) -> Any:
    return run(*args)


def _call(site: Site, run: Any, on: Where, options: Options, /, *args: Any, **kwargs: Any) -> Any:
    scope = here.scope
    if isinstance(on, Queue):
        on.synchronize()
    if on is None:
        arrays = arrays_in(each for each in (*args, *kwargs.values()) if type(each) is not dict)
        on = next((array.device for array in arrays), scope.device)
    with scope.changed(options=options):
        result = call_on(site, device_of(on), run, args, kwargs)
    is_leaving_numba = options.dialect is not None and scope.options.dialect is None
    return callee(site, for_python)(result) if is_leaving_numba else result
