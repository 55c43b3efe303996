"""`ol.derivative`, whose result plain Python can call too, through a kernel of one work-item."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from offload_compiler.api.captures import Captures
from offload_compiler.api.derivative import Derivative, check_differentiable, positional
from offload_compiler.api.intrinsics import intrinsic
from offload_compiler.api.pickling import reduce_wrapper

_GRADIENTS = "offload_compiler.gradients.functions"


class _Callable(Derivative):
    _is_on_the_tape: bool | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from offload_compiler.algorithms.elementwise.evaluate import evaluate

        if kwargs:
            args = positional(self.__name__, self.parameters, args, kwargs)
        if not self._takes_gradients():
            return evaluate(self, args)
        return sys.modules[_GRADIENTS].derivative_at(self, *args)

    def _takes_gradients(self) -> bool:
        """Then no kernel can run it. That module comes with the first of its names to be read."""
        if self._is_on_the_tape is None:
            Captures().add(self)
            module = sys.modules.get(_GRADIENTS)
            self._is_on_the_tape = module is not None and module.takes_gradients(self)
        return self._is_on_the_tape

    def __reduce__(self) -> Any:
        return reduce_wrapper(derivative, self.function, (self.function, self.wrt))


_shared = functools.lru_cache(256)(_Callable)  # so that equal calls find the same compiled code


@intrinsic
def derivative(f: Callable[..., Any], wrt: int = 0) -> Callable[..., Any]:
    """The function that gives the derivative of `f` by argument number `wrt`, exactly.

    It takes the same arguments as `f`, in a kernel or outside. By a tuple, it gives a tuple.
    """
    check_differentiable(f, wrt, needs_kernel=not hasattr(f, "takes_gradients"))
    return _shared(f, wrt)
