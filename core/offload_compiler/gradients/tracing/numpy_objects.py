"""NumPy's objects that iterate or call back."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from offload_compiler.gradients.tracing.calls import stands_in_for, way_for
from offload_compiler.gradients.tracing.opaque import run_opaque
from offload_compiler.gradients.tracing.sites import Site


def _enumerated(array: Any) -> Iterator[tuple[Any, Any]]:
    for index in np.ndindex(array.shape):
        yield index, array[index]


@stands_in_for(np.ndenumerate)
def _ndenumerate(site: Site, arr: Any) -> Any:
    return site.following(_enumerated)(site.callee(np.asarray)(arr))


def _each_element(function: Any, *args: Any) -> Any:
    """As in NumPy, the first result decides the dtype."""
    arrays = np.broadcast_arrays(*args)
    results = [function(*row) for row in zip(*[np.ravel(a) for a in arrays], strict=True)]
    if isinstance(results[0], tuple):
        return tuple([_gathered(list(each), arrays[0]) for each in zip(*results, strict=True)])
    return _gathered(results, arrays[0])


def _gathered(results: list[Any], like: Any) -> Any:
    return np.array(results, np.asarray(results[0]).dtype).reshape(like.shape)


@way_for(np.vectorize)
def _of_vectorized(site: Site, function: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        is_usual = not (kwargs or function.signature or function.excluded or function.otypes)
        if is_usual and args and all(map(np.size, args)) and site.reached([function, args]):
            return site.follow(_each_element, (function.pyfunc, *args), {})
        return run_opaque(site, function, args, kwargs)

    return call
