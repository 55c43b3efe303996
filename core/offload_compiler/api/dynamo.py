"""`torch.compile` reads Python's bytecode, so no tensor arrives that could load PyTorch's adapter.

These few functions are all of offload that it reads before it reaches `torch_operators`.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from offload.launch.launcher import Launcher

P = ParamSpec("P")
T = TypeVar("T")


def is_tracing() -> bool:
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def untraced(function: Callable[P, T]) -> Callable[P, T]:
    """Compiled code breaks its graph, and runs the function as it is."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        chosen = sys.modules["torch"].compiler.disable(function) if is_tracing() else function
        return chosen(*args, **kwargs)

    return run


def call(ufunc: Any, args: Sequence[Any], out: Any, on: Any) -> Any:
    from offload_compiler.api.torch_operators import traced_call

    return traced_call(ufunc, args, out, on)


def launcher(kernel: Any, shape: Any, group: Any, on: Any) -> Callable[..., None]:
    from offload_compiler.api.torch_operators import traced_launch

    def launch(*args: Any, **kwargs: Any) -> None:
        traced_launch(kernel, shape, group, on, args, kwargs)

    return launch


class TraceableLauncher(Launcher):
    """For programs that have imported PyTorch, which cannot read the native call of its base."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        route = self._route
        if is_tracing():
            launcher(route.kernel, route.grid.shape, route.grid.group, self._on)(*args, **kwargs)
        else:
            route.call(*args, **kwargs)
