"""How code that is being differentiated speaks of that. These never run in Python.

They take numbers and arrays; `library/math/tangents.py` says what they give.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from offload_compiler.language.captures import mark_intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def _primitive(function: F) -> F:
    mark_intrinsic(function, f"primitive.{function.__name__}")
    return function


@_primitive
def derivative_order() -> int:
    """How many derivatives are being taken of the caller. It is a constant."""
    raise NotImplementedError


@_primitive
def frozen(x: Any) -> Any:
    raise NotImplementedError


@_primitive
def slope(x: Any) -> Any:
    raise NotImplementedError


@_primitive
def chain(factor: Any, tangent: Any) -> Any:
    raise NotImplementedError
