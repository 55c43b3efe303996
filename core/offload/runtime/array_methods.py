"""An Array's indexing, views and conversions, and the methods that it shares with NumPy's."""

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from offload.errors import LaunchError, ViewError
from offload.runtime.array_operators import Operators
from offload.runtime.elements import (
    at_hand,
    check_writable,
    fresh,
    host_view,
    is_same_view,
    layout_of,
    operand_at_hand,
    sharing,
    summary,
    view_by,
    with_layout,
)
from offload.runtime.host_arrays import HostArray
from offload.runtime.host_calls import Function, call, has_kernels
from offload.runtime.layout import BASIC_INDICES, Layout, as_dtype, is_basic
from offload.runtime.submit import recording_queue
from offload.runtime.transfer import model_of

_OPTIONS = frozenset([int, bool, float, tuple, str, type, type(None)])
_VIEWING = BASIC_INDICES | {str}
_SCALARS = (int, float, complex, np.generic)


def _like_numpys(function: Function) -> Callable[..., Any]:
    """The method that takes what `function` takes after the array, and gives one new array."""
    own = getattr(np.ndarray, function.__name__)

    def method(self: "Methods", /, *args: Any, **kwargs: Any) -> Any:
        view = at_hand(self)
        is_plain = not (args or kwargs) or _OPTIONS.issuperset(map(type, (*args, *kwargs.values())))
        if view is None or not is_plain:
            return function(self, *args, **kwargs)
        result = own(view, *args, **kwargs)
        return fresh(self, view.copy() if result is view else result)

    method.__name__, method.__doc__ = function.__name__, f"As `np.{function.__name__}`."
    return method


class Methods(Operators):
    __slots__ = ()

    if TYPE_CHECKING:

        def numpy(self) -> HostArray: ...
        def fill(self, value: object, on: Any = None) -> None: ...
        def copy_from(self, other: Any, on: Any = None) -> None: ...

    all, any = _like_numpys(np.all), _like_numpys(np.any)
    argmax, argmin = _like_numpys(np.argmax), _like_numpys(np.argmin)
    max, min = _like_numpys(np.max), _like_numpys(np.min)
    sum, prod = _like_numpys(np.sum), _like_numpys(np.prod)
    cumsum, cumprod = _like_numpys(np.cumsum), _like_numpys(np.cumprod)
    mean, std, var = _like_numpys(np.mean), _like_numpys(np.std), _like_numpys(np.var)
    argsort, searchsorted = _like_numpys(np.argsort), _like_numpys(np.searchsorted)
    clip, round = _like_numpys(np.clip), _like_numpys(np.round)
    dot, trace = _like_numpys(np.dot), _like_numpys(np.trace)
    repeat, take = _like_numpys(np.repeat), _like_numpys(np.take)

    def conj(self) -> Any:
        return np.conjugate(self)  # type: ignore[call-overload]

    conjugate = conj

    def nonzero(self) -> Any:
        return call(self, np.nonzero, (self,), {})

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        self[...] = call(self, np.sort, (self, operator.index(axis), kind), {"stable": stable})

    # Indexing

    def __getitem__(self, key: Any, /) -> Self:
        """Integers and slices give a view, even of one element. Masks and indices give a copy."""
        kind, view = type(key), self._view
        if view is None or self._state.session.closed:
            view = host_view(self)
        if view is not None:
            try:
                if kind is slice:
                    return sharing(self, view[key])
                if kind is int:
                    return sharing(self, view[key, ...])
                if kind is tuple and BASIC_INDICES.issuperset(map(type, key)):
                    return sharing(self, view[key if ... in key else (*key, ...)])
            except (IndexError, TypeError, ValueError):
                pass  # the same error on every device follows
            if (indices := self._indices_at_hand(key)) is not None and at_hand(self) is not None:
                return fresh(self, view[indices])
        if is_basic(key):
            return with_layout(self, layout_of(self).view(key))
        if self.dtype.names and (isinstance(key, str) or _are_names(key)):
            return with_layout(self, layout_of(self).fields(key))
        return call(self, operator.getitem, (self, key), {})  # type: ignore[no-any-return]

    def __setitem__(self, key: Any, value: Any, /) -> None:
        if type(key) in _VIEWING or (type(key) is not type(self) and is_basic(key)):
            view = at_hand(self, True)
            if view is not None and (plain := operand_at_hand(self, value)) is not None:
                view[key] = plain
            else:
                self[key]._assign(value)
        elif (
            (indices := self._indices_at_hand(key)) is not None
            and (plain := operand_at_hand(self, value)) is not None
            and (view := at_hand(self, True)) is not None
        ):
            view[indices] = plain
        else:
            call(self, operator.setitem, (self, key, value), {})

    def _indices_at_hand(self, key: Any) -> Any:
        is_array = type(key) is type(self) or type(key) is np.ndarray
        return operand_at_hand(self, key) if is_array else None

    def _assign(self, value: Any) -> None:
        """The drivers' own fills and copies need no compiler. A graph does better with kernels."""
        check_writable(self)
        suits_driver = recording_queue(self._state) is None or not has_kernels(self)
        is_array = type(value) in (np.ndarray, type(self))
        if suits_driver and isinstance(value, _SCALARS):
            (element := np.empty((), self.dtype))[()] = value
            self.fill(element)
        elif suits_driver and is_array and (value.shape, value.dtype) == (self.shape, self.dtype):
            if not is_same_view(self, value):  # as it is at the end of `a[1:] += b`
                self.copy_from(value)
        else:
            call(self, operator.setitem, (self, ..., value), {})

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise LaunchError("an Array with no axes has no length; read it with .item()")
        return shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    @property
    def flat(self) -> NoReturn:
        raise AttributeError("an Array has no .flat; use .reshape(-1), or index each axis")

    # Views

    @property
    def T(self) -> Self:
        view = host_view(self)
        return self.transpose() if view is None else sharing(self, view.T)

    @property
    def mT(self) -> Self:
        return self._viewed(lambda view: view.mT)

    def transpose(self, *axes: Any) -> Self:
        return self._viewed(lambda view: view.transpose(*axes))

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        return self._viewed(lambda view: view.swapaxes(axis1, axis2))

    def squeeze(self, axis: int | tuple[int, ...] | None = None) -> Self:
        return self._viewed(lambda view: view.squeeze(axis))

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        return self._viewed(lambda view: view.diagonal(offset, axis1, axis2))

    def _viewed(self, change: Callable[[Any], Any]) -> Self:
        view = host_view(self)
        return view_by(self, change) if view is None else sharing(self, change(view))

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Self:
        """A view where the strides allow, and else a copy."""
        if (whole := self._view) is not None and order == "C" and not copy:
            part = whole.reshape(*shape) if whole.flags.c_contiguous else None
            if part is not None and not self._state.session.closed:
                return sharing(self, part)
        order = self._own_order() if order == "A" else order
        try:
            view = self._viewed(lambda view: view.reshape(*shape, order=order, copy=False))
        except ValueError:
            if copy is False:
                raise
            model_of(Layout(self.dtype, self.shape, (0,) * self.ndim)).reshape(*shape)
            return self.copy(order).reshape(*shape, order=order, copy=False)
        return view.copy(order) if copy else view

    def ravel(self, order: str = "C") -> Self:
        """With one dense axis: a view where the array is dense, and else a copy."""
        ordered = self.transpose(self._axes_in(order))
        return (ordered if layout_of(ordered).is_dense else ordered.copy()).reshape(-1)

    def flatten(self, order: str = "C") -> Self:
        return self.transpose(self._axes_in(order)).copy().reshape(-1)

    def view(self, dtype: Any = None) -> Self:
        """The same bytes as elements of another dtype."""
        layout = layout_of(self)
        return with_layout(self, layout if dtype is None else layout.retyped(_as_asked(dtype)))

    @property
    def real(self) -> Self:
        return self._part(0) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Self:
        if self.dtype.kind == "c":
            return self._part(1)
        zero: Any = self.device.zeros((), self.dtype)
        return np.broadcast_to(zero, self.shape)  # type: ignore[return-value]

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise LaunchError(f"an array of {self.dtype} has no imaginary part to set")
        self.imag[...] = value

    def _part(self, number: int) -> Self:
        layout, part = layout_of(self), np.finfo(self.dtype).dtype
        offset = layout.offset + number * part.itemsize
        return with_layout(self, layout._replace(dtype=part, offset=offset))

    # Copies

    def copy(self, order: str = "C") -> Self:
        view = at_hand(self)
        return self.astype(self.dtype, order) if view is None else fresh(self, view.copy(order))  # type: ignore[arg-type]

    def __copy__(self) -> Self:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy("K")

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", copy: bool = True
    ) -> Self:
        dtype = _as_asked(dtype)
        if copy and (view := at_hand(self)) is not None:
            return fresh(self, view.astype(dtype, order, casting))  # type: ignore[call-overload]
        if not np.can_cast(self.dtype, dtype, casting):
            raise LaunchError(f"cannot cast {self.dtype} to {dtype} by the rule {casting!r}")
        axes = self._axes_in(order)
        is_in_order = order == "K" or layout_of(self.transpose(axes)).is_dense
        if not copy and dtype == self.dtype and is_in_order:
            return self
        dense: Any = self.device.empty([self.shape[axis] for axis in axes], dtype)
        result: Self = dense.transpose([axes.index(axis) for axis in range(self.ndim)])
        result[...] = self
        return result

    def to_device(self, device: Any, /, *, stream: None = None) -> Self:
        """Itself if it is on that `Device`, and else a copy there."""
        if stream is not None or type(device) is not type(self.device):
            raise LaunchError(f"to_device() takes a Device and no stream, not {stream or device!r}")
        moved: Any = self if device is self.device else device.array(self)
        return moved  # type: ignore[no-any-return]

    def _own_order(self) -> str:
        is_fortrans = layout_of(self.T).is_dense and not layout_of(self).is_dense
        return "F" if is_fortrans else "C"

    def _axes_in(self, order: str) -> list[int]:
        """From the slowest to the fastest."""
        axes, strides = list(range(self.ndim)), self.strides
        if order not in ("C", "F", "A", "K"):
            raise LaunchError(f"order must be one of 'C', 'F', 'A' and 'K', not {order!r}")
        if order == "K" and not (layout := layout_of(self)).is_dense and not layout.repeats:
            return sorted(axes, key=lambda axis: -abs(strides[axis]))
        return axes[::-1] if order == "F" or (order == "A" and self._own_order() == "F") else axes

    # Reading on the host, which waits

    def _read(self) -> HostArray:
        view = at_hand(self)
        return self.numpy() if view is None else view

    def _read_one(self) -> HostArray:
        """For NumPy to convert. If there are several elements it only needs to say so."""
        return self._read() if self.size == 1 else np.broadcast_to(self.dtype.type(), self.shape)

    def item(self, *index: Any) -> Any:
        """One element, as a Python number."""
        if not index:
            return self._read_one().item()
        at = index[0] if len(index) == 1 else index
        if not isinstance(at, tuple):
            if not -self.size <= at < self.size:
                raise ViewError(f"index {at} is out of bounds for size {self.size}")
            at = np.unravel_index(at % self.size, self.shape)
        return self[tuple(map(operator.index, at))].item()

    def tolist(self) -> Any:
        return self._read().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        axes = self._axes_in("C" if order in (None, "K") else order)
        return self.transpose(axes)._read().tobytes()

    def __bool__(self) -> bool:
        return bool(self._read_one())

    def __int__(self) -> int:
        return int(self._read_one())

    def __float__(self) -> float:
        return float(self._read_one())

    def __complex__(self) -> complex:
        return complex(self._read_one())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("only an integer Array with no axes can be used as an index")
        return int(self._read())

    def __round__(self, ndigits: int | None = None) -> Any:
        if self.shape:
            raise TypeError("round() takes an Array with no axes; use .round()")
        number: Any = self._read()[()]
        return round(number, ndigits)

    def __format__(self, spec: str) -> str:
        return format(self._read_one(), spec) if spec else str(self)

    def __str__(self) -> str:
        return self._printed(str)

    def __repr__(self) -> str:
        threshold = np.get_printoptions()["threshold"]

        def spell(shown: HostArray) -> str:
            elements = np.array2string(shown, separator=", ", prefix="Array(")
            shape = "" if 0 < self.size <= threshold else f"shape={self.shape}, "
            return f"Array({elements}, {shape}dtype={self.dtype}, device={self._state.term!r})"

        return self._printed(spell)

    def _printed(self, spell: Callable[[HostArray], str]) -> str:
        """Of a long array only the edges are read, which are all that NumPy shows."""
        state, options = self._state, np.get_printoptions()
        is_lost = state.session.forked and not state.backend.works_here(state.driver)
        if is_lost or state.session.closed or recording_queue(state) is not None:
            return summary(self)
        if self.size <= options["threshold"]:
            return spell(self.numpy())
        with np.printoptions(threshold=0):
            return spell(self._edges(options["edgeitems"], 0))

    def _edges(self, count: int, axis: int) -> HostArray:
        if axis == self.ndim:
            return self.numpy()
        if self.shape[axis] <= 2 * count + 1:
            return self._edges(count, axis + 1)
        before = (slice(None),) * axis
        ends = self[(*before, slice(count + 1))], self[(*before, slice(-count, None))]
        return np.concatenate([end._edges(count, axis + 1) for end in ends], axis)


def _as_asked(value: Any) -> np.dtype[Any]:
    """For a call whose purpose may be the very bytes."""
    if (dtype := as_dtype(value)) != np.dtype(value):
        raise LaunchError(
            f"an Array has the machine's byte order, and {np.dtype(value)} has the other; "
            "do this to its .numpy()"
        )
    return dtype


def _are_names(key: Any) -> bool:
    return isinstance(key, list) and bool(key) and all(isinstance(name, str) for name in key)
