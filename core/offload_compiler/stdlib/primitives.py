"""What our versions of NumPy's functions ask of the front end."""

from collections.abc import Callable
from typing import Annotated, Any, NoReturn, TypeVar

from offload_compiler.api.callables import mark_intrinsic

F = TypeVar("F", bound=Callable[..., Any])

Count = Annotated[Any, "count"]
"""For a parameter that takes integers. They arrive as Python's or as int64, and so do not wrap."""


def primitive(function: F) -> F:
    mark_intrinsic(function, f"primitive.{function.__name__}")
    return function


@primitive
def refuse(what: str, cure: str = "") -> NoReturn:
    """A CompileError at the user's call: "np.f() does not take `what` in a kernel".

    It stands wherever it is compiled, so its condition must be one of types, axes or constants.
    """
    raise NotImplementedError


@primitive
def typed(a: Any, dtype: Any = None) -> Any:
    """As `np.asarray`, but a number stays a number: one of NumPy's."""
    raise NotImplementedError


@primitive
def flat(a: Any) -> Any:
    """With one axis, and only for reading."""
    raise NotImplementedError


@primitive
def last_diagonal(a: Any) -> Any:
    """A view that cannot be written, with the last two axes as one."""
    raise NotImplementedError


@primitive
def normalised(axis: Any, ndim: int) -> int:
    """An axis, counted from the first."""
    raise NotImplementedError


@primitive
def flag(value: Any, name: str) -> bool:
    """An argument that decides the form of the result, and so must be known at compile time."""
    raise NotImplementedError


@primitive
def along(function: Callable[..., Any], a: Any, axis: Any, *more: Any) -> Any:
    """The numbers `function(part, *more)`, for each part of `a` that lies along these axes.

    If the first of `more` is an array, each of its numbers is taken in turn, and its axes lead.
    """
    raise NotImplementedError


# For lists, sets and dicts. The interpreter runs the first two.


@primitive
def item_at(items: Any, position: int) -> Any:
    """`items[position]`, which is known to be in range and not to count from the end."""
    return items[position]


@primitive
def put_at(items: Any, position: int, item: Any) -> None:
    """The same, for `items[position] = item`."""
    items[position] = item


@primitive
def refill(items: Any, length: int, item: Any) -> None:
    """`items[:] = [item] * length`, for a list of numbers."""
    raise NotImplementedError


@primitive
def shorten(items: Any, length: int) -> None:
    """Drops a list's items from there on."""
    raise NotImplementedError


@primitive
def hash_of(key: Any) -> Any:
    """A uint64, which is the same for equal keys of any types."""
    raise NotImplementedError


@primitive
def is_same_key(first: Any, second: Any) -> bool:
    raise NotImplementedError


# For code that is being differentiated. `math/tangents.py` has the last four's bodies.


@primitive
def derivative_order() -> int:
    """How many derivatives are being taken of the caller. It is a constant."""
    raise NotImplementedError


@primitive
def frozen(x: Any) -> Any:
    """The same number or array, with no derivative."""
    raise NotImplementedError


@primitive
def slope(x: Any) -> Any:
    """Its innermost derivative, frozen."""
    raise NotImplementedError


@primitive
def forward_only(x: Any) -> Any:
    """Zero, with no tangent. A cotangent other than zero becomes nan on its way back to `x`."""
    raise NotImplementedError


@primitive
def chain(factor: Any, tangent: Any) -> Any:
    """Their product, which is zero with the tangent."""
    raise NotImplementedError
