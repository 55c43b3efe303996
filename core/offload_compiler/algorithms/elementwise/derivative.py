"""`ol.derivative`, whose result plain Python can call too, through a kernel of one work-item."""

import functools
from collections.abc import Callable
from typing import Any

from offload_compiler.api.derivative import Derivative, check_differentiable, positional
from offload_compiler.api.intrinsics import intrinsic
from offload_compiler.api.pickling import reduce_wrapper


class _Callable(Derivative):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from offload_compiler.algorithms.elementwise.evaluate import evaluate

        if kwargs:
            args = positional(self.__name__, self.parameters, args, kwargs)
        return evaluate(self, args)

    def __reduce__(self) -> Any:
        return reduce_wrapper(derivative, self.function, (self.function, self.wrt))


_shared = functools.lru_cache(256)(_Callable)  # so that equal calls find the same compiled code


@intrinsic
def derivative(f: Callable[..., Any], wrt: int = 0) -> Callable[..., Any]:
    """The function that gives the derivative of `f` by argument number `wrt`, exactly.

    It takes the same arguments as `f`, in a kernel or outside. By a tuple, it gives a tuple.
    """
    check_differentiable(f, wrt)
    return _shared(f, wrt)
