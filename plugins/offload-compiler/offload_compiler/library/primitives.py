"""What our versions of NumPy's functions ask of the front end. They never run in Python."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from offload_compiler.language.captures import mark_intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def _primitive(function: F) -> F:
    mark_intrinsic(function, f"primitive.{function.__name__}")
    return function


@_primitive
def refuse(what: str, cure: str = "") -> NoReturn:
    """A CompileError at the user's call: "np.f() does not take `what` in a kernel".

    It stands wherever it is compiled, so its condition must be one of types, axes or constants.
    """
    raise NotImplementedError
