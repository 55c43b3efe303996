"""The host, for a time loop over large arrays: launches wait, and then run together.

`time_loops.py` writes the code that is given one. That asks first, whenever it may touch an array.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from offload.backend.in_process import KernelContext
from offload.launch.batch import Batch
from offload.races.placement import Footing
from offload.runtime.host_arrays import HostArray
from offload.runtime.state import state_of
from offload_compiler.api.kernel import Kernel
from offload_compiler.jit import sweeps
from offload_compiler.jit.formulas import LEAF
from offload_compiler.jit.fused import basic_view
from offload_compiler.jit.inputs import Values
from offload_compiler.jit.places import Place, broadcast_size
from offload_compiler.jit.regions import Region

LARGE_BYTES = 1 << 23
"""A smaller launch takes too little time to repay the planning, and the last cache holds it."""
_SMALL_BYTES = 1 << 18
_MOST_ALONE, _MOST_SMALL = 8, 200
"""It gives up once so many large launches in a row have run alone, or so many steps were small."""
_MOST_TEMPORARIES, _MOST_AXES = 2, 3
_NUMBERS = frozenset([bool, int, float, complex, type(None)]) | {
    np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]
}
_ndarray = np.ndarray


def deferral_for(place: Place, value: Any) -> "Deferral | None":
    """If a loop with this among its variables is worth one."""
    return Deferral(place) if type(value) is _ndarray and value.nbytes >= LARGE_BYTES else None


class Deferral(Place):
    takes_shortcuts = False

    def __init__(self, plain: Place) -> None:
        super().__init__(plain.device)
        context = state_of(plain.device).context
        assert isinstance(context, KernelContext)
        self.plain, self._batch = plain, Batch(context)
        self.waiting = self._batch.launches
        self.instead: Place | None = None
        """The plain place, once it has given up."""
        self._small = 0
        self._prompt: set[Region] = set()
        """Those whose launches cannot wait."""
        self._running: tuple[Region, Values] | None = None
        self._temporaries: dict[tuple[Any, ...], HostArray] = {}
        self._lent = 0
        """How many temporaries the statement at hand has."""

    def release(self) -> None:
        self._batch.run()

    def admit(
        self,
        viewed: Sequence[Any],
        indexed: Sequence[Any],
        numbers: Sequence[Any],
        picks: Sequence[Any] = (),
    ) -> None:
        """Ahead of code that takes views of some values, elements of others, and adds the rest.

        `picks` are the indices of those views. A bool among them would make a copy.
        """
        is_harmless = (
            _NUMBERS.issuperset(map(type, numbers))
            and {bool, np.bool_}.isdisjoint(map(type, picks))
            and all(map(_is_plain, viewed))
            and all(_is_small(each) and not self._batch.may_touch(each) for each in indexed)
        )
        if not is_harmless:
            self.release()

    def run(self, region: Region, values: Values) -> list[Any] | None:
        if (
            self.instead
            or self._gives_up()
            or region in self._prompt
            or not all(map(_is_plain, values))
        ):
            self.release()
            return region.run(self.plain, values)
        self._running = region, values
        try:
            return region.run_any(self, values)
        finally:
            self._running = None

    def callee(self, in_place: Callable[[Place, Any], Any], function: Any) -> Any:
        """A helper's program asks as its caller does. Any other function may touch anything."""
        if self.instead or (placed := in_place(self, function)) is function:
            self.release()
            return in_place(self.plain, function)
        return placed

    def items(self, iterable: Iterable[Any]) -> Iterable[Any]:
        return iterable if type(iterable) in (range, list, tuple) else self._each(iterable)

    def _each(self, iterable: Iterable[Any]) -> Iterator[Any]:
        self.admit((), (iterable,), ())
        for item in iterable:
            yield item
            self.admit((), (iterable,), ())

    def unpacked(self, value: Any) -> Any:
        return value if type(value) is tuple else self.changed(value)

    def _gives_up(self) -> bool:
        """Asked once for each step."""
        self._small += 1
        if self._batch.lonely >= _MOST_ALONE or self._small > _MOST_SMALL:
            self.release()
            self.instead = self.plain
        return self.instead is not None

    def may_sweep(self, operands: Sequence[Any], steps: int) -> bool:
        """NumPy works out ahead what a formula makes of its smaller arrays."""
        size, self._lent = broadcast_size(operands), 0
        self.admit((), [a for a in operands if type(a) is _ndarray and a.size < size], ())
        is_large = any(type(a) is _ndarray and a.nbytes >= LARGE_BYTES for a in operands)
        return (not self._gives_up() and is_large) or super().may_sweep(operands, steps)

    def run_in_order(self, kernel: Kernel, own: Sequence[Any], values: Sequence[Any]) -> None:
        self._be_prompt()
        super().run_in_order(kernel, own, values)

    def run_in_parallel(
        self, kernel: Kernel, shape: tuple[int, ...], own: Sequence[Any], values: Sequence[Any]
    ) -> None:
        # What a region has added to its inputs, Python reads as soon as the launch is over.
        has_more = own or (self._running is not None and values is not self._running[1])
        launcher: Any = kernel.over(shape, on=self.device)
        if has_more or self.instead or not self._batch.take(launcher, values):
            self._be_prompt()
            launcher(*own, *values)
        else:
            self._small = 0

    def _be_prompt(self) -> None:
        self.release()
        if self._running is not None:
            self._prompt.add(self._running[0])

    def empty(self, shape: tuple[int, ...], dtype: Any) -> HostArray:
        """A value on its way to its target. Waiting launches would keep each new one alive."""
        self._lent += 1
        if (key := (shape, dtype, self._lent)) not in self._temporaries:
            if len(self._temporaries) >= _MOST_TEMPORARIES:
                self.release()
                self._temporaries.clear()
            self._temporaries[key] = np.empty(shape, dtype)
        return self._temporaries[key]

    def copy(self, array: HostArray) -> HostArray:
        if array.nbytes < LARGE_BYTES or array.strides[-1] != array.itemsize:
            return super().copy(self.changed(array))
        self.assign(copy := self.empty(array.shape, array.dtype), ..., array)
        return copy

    def seen(self, values: Any) -> Any:
        self.admit((), (), values)
        return values

    def changed(self, value: Any) -> Any:
        self.admit((), (), (value,))
        return value

    def at(self, holder: Any) -> Any:
        return _Target(self, holder)

    def assign(self, holder: Any, key: Any, value: Any) -> None:
        is_copy = type(holder) is type(value) is _ndarray and value.nbytes >= LARGE_BYTES
        target = basic_view(holder, key) if is_copy and not self.instead else None
        if target is not None and _is_plain_copy(value, target):
            steps, axes = (sweeps.Step(LEAF, (0,), value.dtype),), (tuple(range(value.ndim)),) * 2
            kernel = sweeps.sweep("assignment", steps, axes, value.dtype, None, "default")
            self.run_in_parallel(kernel, value.shape, (), (value, target))
        else:
            self.admit((), [each for each in (holder, value) if type(each) not in _NUMBERS], ())
            holder[key] = value


class _Target:
    def __init__(self, deferral: Deferral, holder: Any) -> None:
        self._deferral, self._holder = deferral, holder

    def __setitem__(self, key: Any, value: Any) -> None:
        self._deferral.assign(self._holder, key, value)


def _is_plain(value: Any) -> bool:
    """Whether none of the user's code stands behind it."""
    return type(value) in _NUMBERS or (type(value) is _ndarray and not value.dtype.hasobject)


def _is_small(value: Any) -> bool:
    return type(value) is _ndarray and value.nbytes <= _SMALL_BYTES and not value.dtype.hasobject


def _is_plain_copy(source: HostArray, target: HostArray) -> bool:
    dtype = source.dtype
    return (
        (source.shape, dtype) == (target.shape, target.dtype)
        and dtype.kind in "iufc"
        and dtype.char not in "egG"
        and dtype.isnative
        and source.ndim <= _MOST_AXES
        and target.flags.writeable
        and not np.may_share_memory(source, target)
        and Footing.of(target).has_elements_apart()
    )
