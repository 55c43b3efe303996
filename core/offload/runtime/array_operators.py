"""An Array's operators and NumPy's protocols. Each first tries NumPy's own on the host."""

import operator
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.runtime.elements import Elements, at_hand, fresh, operand_at_hand, view_by
from offload.runtime.host_calls import Function, call, call_on_host, operations, substitute

Unary = Callable[[Any], Any]
Binary = Callable[[Any, Any], Any]

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
_READING_NO_ELEMENT = frozenset(
    [np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj, np.ndim, np.result_type]
) | {np.shape, np.size}
_MAKING_VIEWS = frozenset(
    getattr(np, name)
    for name in """
    array_split broadcast_to diagonal dsplit expand_dims flip fliplr flipud hsplit matrix_transpose
    moveaxis rollaxis rot90 split squeeze swapaxes transpose vsplit
    """.split()  # noqa: SIM905
)


def _declines(other: Any) -> bool:
    """By NumPy's rules, whether the other operand's reflected method is to have the turn."""
    if hasattr(type(other), "__array_ufunc__"):
        return other.__array_ufunc__ is None
    return bool(getattr(other, "__array_priority__", 0) > 0)


def _multiply(first: Any, second: Any, **options: Any) -> Any:
    """`[0] * mask.sum()` repeats the list, since NumPy's sum is a scalar."""
    for items, count in ((first, second), (second, first)):
        is_count = type(items) in (list, tuple) and not count.shape and count.dtype.kind in "iu"
        if is_count and not options:
            return items * int(count)
    return np.multiply(first, second, **options)


def _unary(ufunc: np.ufunc) -> Unary:
    def method(self: Elements) -> Any:
        view = at_hand(self)
        return ufunc(self) if view is None else fresh(self, ufunc(view))

    return method


def _binary(plain: Binary, ufunc: Function) -> Binary:
    def method(self: Elements, other: Any, /) -> Any:
        left = at_hand(self)
        if left is not None and (right := operand_at_hand(self, other)) is not None:
            return fresh(self, plain(left, right))
        return NotImplemented if _declines(other) else ufunc(self, other)

    return method


def _reflected(plain: Binary, ufunc: Function) -> Binary:
    def method(self: Elements, other: Any, /) -> Any:
        right = at_hand(self)
        if right is not None and (left := operand_at_hand(self, other)) is not None:
            return fresh(self, plain(left, right))
        return NotImplemented if _declines(other) else ufunc(other, self)

    return method


def _in_place(plain: Binary, ufunc: Function) -> Binary:
    def method(self: Elements, other: Any, /) -> Any:
        left = at_hand(self, True)
        if left is not None and (right := operand_at_hand(self, other)) is not None:
            plain(left, right)
            return self
        return ufunc(self, other, out=(self,))

    return method


def _arithmetic(name: str, ufunc: Function) -> tuple[Binary, Binary, Binary]:
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    return _binary(plain, ufunc), _reflected(plain, ufunc), _in_place(in_place, ufunc)


def _equality(plain: Binary, ufunc: Function) -> Binary:
    def compare(array: Elements, other: Any) -> Any:
        """The operator, unlike the ufunc, also takes records, and kinds that are never equal."""
        if array.dtype.kind == "V" or isinstance(other, str | bytes):
            return call_on_host(plain, array, (array, other), {})
        return ufunc(array, other)

    return _binary(plain, compare)


def _as_zeros(array: Any) -> Any:
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


class Operators(Elements):
    __slots__ = ()

    __add__, __radd__, __iadd__ = _arithmetic("add", np.add)
    __sub__, __rsub__, __isub__ = _arithmetic("sub", np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic("mul", _multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("truediv", np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floordiv", np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic("mod", np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic("pow", np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul", np.matmul)
    __and__, __rand__, __iand__ = _arithmetic("and", np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic("or", np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic("xor", np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("lshift", np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic("rshift", np.right_shift)
    __lt__, __le__ = _binary(operator.lt, np.less), _binary(operator.le, np.less_equal)
    __gt__, __ge__ = _binary(operator.gt, np.greater), _binary(operator.ge, np.greater_equal)
    __eq__: Any = _equality(operator.eq, np.equal)
    __ne__: Any = _equality(operator.ne, np.not_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    def __hash__(self) -> int:
        """By identity. One with no axes would pass for its number, and match no key in silence."""
        if not self.shape:
            raise TypeError("an Array with no axes has no hash; use .item()")
        return object.__hash__(self)

    def __divmod__(self, other: Any, /) -> Any:
        return NotImplemented if _declines(other) else np.divmod(self, other)  # type: ignore[call-overload]

    def __rdivmod__(self, other: Any, /) -> Any:
        return NotImplemented if _declines(other) else np.divmod(other, self)  # type: ignore[call-overload]

    def __array_ufunc__(self, ufunc: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        is_plain = method == "__call__" and not kwargs and len(args) <= 2 and ufunc.nout == 1
        if is_plain and (first := operand_at_hand(self, args[0])) is not None:
            if len(args) == 1:
                return fresh(self, ufunc(first))
            if (second := operand_at_hand(self, args[1])) is not None:
                return fresh(self, ufunc(first, second))
        for value in (*args, *kwargs.get("out", ())):
            if hasattr(type(value), "__array_ufunc__") and not isinstance(value, _KNOWN):
                return NotImplemented  # a container, such as xarray's, takes the call first
        return call(self, ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)

    def __array_function__(
        self, function: Function, types: Collection[type], args: Any, kwargs: dict[str, Any]
    ) -> Any:
        for kind in types:
            if not issubclass(kind, _KNOWN):
                return NotImplemented
        if function in _READING_NO_ELEMENT:
            return function(*substitute(args, _as_zeros), **substitute(kwargs, _as_zeros))
        if function in _MAKING_VIEWS and args and args[0] is self:
            rest, named = substitute((args[1:], kwargs), np.asarray)
            return view_by(self, lambda view: function(view, *rest, **named))
        return call(self, function, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        """The functions of the Python array API standard."""
        if api_version is not None and api_version not in API_VERSIONS:
            raise LaunchError(
                f"offload has the array API's versions {', '.join(API_VERSIONS)}, "
                f"not {api_version!r}"
            )
        return operations().namespace


_KNOWN = (Elements, np.ndarray)
