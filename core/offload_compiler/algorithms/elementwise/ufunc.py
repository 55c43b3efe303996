"""`ol.elementwise`."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from offload.errors import CompileError, LaunchError, did_you_mean
from offload.runtime.array import Array
from offload.runtime.places import Place
from offload.runtime.platform import adopt
from offload.runtime.state import placement_of
from offload.runtime.submit import announce_write
from offload_compiler.algorithms import views
from offload_compiler.algorithms.elementwise import core_axes, loops
from offload_compiler.algorithms.elementwise.core_axes import CoreAxes, Shape
from offload_compiler.algorithms.elementwise.derivative import derivative
from offload_compiler.algorithms.elementwise.kernels import kernel_for
from offload_compiler.algorithms.elementwise.overrides import delegate, overrides
from offload_compiler.algorithms.inference import Operand, Result, infer
from offload_compiler.algorithms.operands import ANY, Job
from offload_compiler.algorithms.partners import hook
from offload_compiler.algorithms.views import Data
from offload_compiler.api import dynamo, pickling
from offload_compiler.api.callables import is_constant
from offload_compiler.api.derivative import positional
from offload_compiler.api.helpers import Helper
from offload_compiler.api.kernel import MATH_MODES

_PYTHON_NUMBERS = (bool, int, float, complex)
_SCALARS = (*_PYTHON_NUMBERS, np.number, np.bool_, np.datetime64)


class Plan(NamedTuple):
    """What a call will give."""

    shape: Shape
    """Of the axes that broadcast."""
    cores: tuple[Shape, ...]
    dtypes: tuple[np.dtype[Any], ...]
    is_tuple: bool


class Ufunc(Helper):
    """Made by `ol.elementwise`. In a kernel it is the plain function."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any], signature: str | None, math: str) -> None:
        def forward(*args: Any) -> Any:
            return function(*args)

        is_plain = isinstance(function, types.FunctionType)
        super().__init__(function if is_plain else forward, None)  # type: ignore[arg-type]
        if not is_plain:
            functools.update_wrapper(self, function, updated=())
        if "beartype" not in sys.modules:  # it is for that alone, and torch.compile refuses it
            del vars(self)["__call__"]
        self._given, self.math = function, math
        self._axes = None if signature is None else core_axes.parse(signature)
        self.signature = self._axes and str(self._axes)
        self._derivatives: dict[int, Ufunc] = {}

    def __call__(self, *args: Any, out: Any = None, on: Place = None, **kwargs: Any) -> Any:
        if kwargs:
            args = positional(self.__name__, inspect.signature(self._given), args, kwargs)
        if dynamo.is_tracing():
            return dynamo.call(self, args, out, on)
        if out is None and not self._axes and (flat := self._compute_flat(args, on)) is not None:
            return flat
        for value in args:
            kind: Any = type(value)
            if kind is not np.ndarray and kind not in _PYTHON_NUMBERS:
                if (apply := hook(kind, "apply")) is not None:
                    return apply(self, args, out, on)
                if overrides(value):
                    return delegate(self, args, self._count_results(args), out, on)
        return self.compute(args, out, on)

    def plan(self, args: Sequence[Any], backend: str = "host") -> Plan:
        """For adapters. Of an array it reads only the dtype and the shape."""
        kinds = [a.dtype if hasattr(a, "dtype") else _python_class(a) for a in args]
        shapes, axes = [getattr(a, "shape", ()) for a in args], self._axes_for(len(args))
        shape, extents = core_axes.bind(self.__name__, axes, shapes)
        cores = [tuple([extents[axis] for axis in core]) for core in axes.inputs]
        whole = infer(self, tuple(map(Operand, kinds, cores)), backend)
        is_tuple = len(axes.outputs) > 1 if self._axes else whole.items is not None
        results = (whole.items or ()) if is_tuple else (whole,)
        outputs = axes.outputs if self._axes else ((),) * max(len(results), 1)
        found = [_as_array(result) for result in results]
        if len(found) != len(outputs) or any(
            dtype is None or len(given) != len(core)
            for (dtype, given), core in zip(found, outputs, strict=True)
        ):
            wanted = f"what {axes} says" if self._axes else "a number, or a tuple of numbers"
            raise LaunchError(f"{self.__name__}() must return {wanted}, not {whole.description}")
        for (_, given), core in zip(found, outputs, strict=True):
            for axis, extent in zip(core, given, strict=True):
                if extent is not None and extents.setdefault(axis, extent) != extent:
                    raise LaunchError(
                        f"{self.__name__}() is {axes} with the axis {axis} {extents[axis]} long, "
                        f"but returns {extent} elements along it"
                    )
                if axis not in extents:
                    raise LaunchError(
                        f"{self.__name__}() is {axes}, and nothing gives the length of {axis}; "
                        "write a number in its place"
                    )
        shapes = [tuple([extents[axis] for axis in core]) for core in outputs]
        return Plan(shape, tuple(shapes), tuple([dtype for dtype, _ in found]), is_tuple)

    def core_ranks(self, count: int) -> list[int]:
        """For adapters: how many core axes each of so many arguments has."""
        return [len(core) for core in self._axes_for(count).inputs]

    def partial(self, wrt: int) -> "Ufunc":
        """For adapters: the derivative by that argument, at each element."""
        if self._axes and any(map(any, self._axes)):
            raise LaunchError(
                f"{self.__name__}() has core axes, and gradients are derived only for functions "
                "of scalars; detach its inputs, or give the framework a gradient of your own"
            )
        if wrt not in self._derivatives:
            self._derivatives[wrt] = Ufunc(derivative(self, wrt), None, self.math)
        return self._derivatives[wrt]

    def compute(self, args: Sequence[Any], out: Any = None, on: Place = None) -> Any:
        """For adapters: the call itself, with no library asked to take it over."""
        outs = () if out is None else out if isinstance(out, tuple) else (out,)
        job = Job(self.__name__, _leader([*args, *outs]), on)
        inputs = [a if isinstance(a, _SCALARS) else job.take(a, ANY) for a in args]
        plan = self.plan(inputs, job.device.platform.name)
        if outs and len(outs) != len(plan.dtypes):
            raise job.refuse(f"has {len(plan.dtypes)} result(s), and out= has {len(outs)}")
        outs = outs or (None,) * len(plan.dtypes)
        given = [None if each is None else adopt(each) for each in outs]
        shape = _check_outs(job, plan, outs, given)

        cores = self.core_ranks(len(args))
        targets = [
            own if _is_in_reach(job, own) else _allocate(job, inputs, shape + core, dtype)
            for own, core, dtype in zip(given, plan.cores, plan.dtypes, strict=True)
        ]
        for n, own in enumerate(given):
            if own is targets[n]:
                inputs = [loops.apart(job, a, own, bool(self._axes)) for a in inputs]
        if 0 not in shape:
            ranks = tuple(map(len, plan.cores))
            arrays = [
                n if isinstance(a, np.ndarray | Array) else None
                for a, n in zip(inputs, cores, strict=True)
            ]
            outputs = ranks if plan.is_tuple else ranks[0]
            loops.launch(job, self, self.math, shape, inputs + targets, [*arrays, *ranks], outputs)
        results = [_deliver(job, *each) for each in zip(targets, given, outs, strict=True)]
        return tuple(results) if plan.is_tuple else results[0]

    def _compute_flat(self, args: Sequence[Any], on: Place) -> Any:
        """The usual call, with little Python: NumPy's dense arrays of one shape, and numbers."""
        first, operands, ranks, kinds = None, [], [], []
        for value in args:
            if type(value) is np.ndarray:
                first = value if first is None else first
                is_alike = value.shape == first.shape and value.flags.c_contiguous
                if not (is_alike and value.dtype.isnative and value.dtype.kind in ANY):
                    return None
                operands.append(value.ravel())
                kinds.append(Operand(value.dtype))
            elif type(value) in _PYTHON_NUMBERS:
                operands.append(value)
                kinds.append(Operand(type(value)))
            else:
                return None
            ranks.append(1 if type(value) is np.ndarray else None)
        if first is None or not first.ndim or not (job := Job(self.__name__, first, on)).is_direct:
            return None
        result = infer(self, tuple(kinds), "host")
        if result.dtype is None or result.shape or result.dtype.names:
            return None
        target = np.empty(first.shape, result.dtype)
        kernel = kernel_for(self, 1, tuple(ranks), 0, self.math)
        job.run(kernel, target.size, tuple(operands), target.ravel())
        return target

    def _axes_for(self, count: int) -> CoreAxes:
        if self._axes is None:
            if not count:
                raise LaunchError(f"{self.__name__}() needs at least one argument")
            return CoreAxes(((),) * count, ((),))
        if count != len(self._axes.inputs):
            raise LaunchError(f"{self.__name__}() is {self._axes}, and got {count} argument(s)")
        return self._axes

    def _count_results(self, args: Sequence[Any]) -> int:
        """A container asks before it shows the arrays in it, so their types may need a guess."""
        if self._axes:
            return len(self._axes.outputs)

        def count(guess: str) -> int:
            return len(self.plan([_example(value, guess) for value in args]).dtypes)

        try:
            return count("f8")
        except CompileError:
            return count("i8")

    def __reduce__(self) -> Any:
        named = getattr(sys.modules.get(self.__module__), self.__qualname__, None)
        if named is self and not pickling.is_sent_whole(self):
            return self.__qualname__
        return pickling.reduce_wrapper(Ufunc, self._given, (self._given, self.signature, self.math))

    def __repr__(self) -> str:
        return f"<elementwise {self.__name__}{f' {self._axes}' if self._axes else ''}>"


def _python_class(number: Any) -> type:
    return next(kind for kind in _PYTHON_NUMBERS if isinstance(number, kind))


def _example(value: Any, guess: str) -> Any:
    if type(value) in _PYTHON_NUMBERS:
        return value
    dtype = getattr(value, "dtype", None)
    return np.ones((), dtype if isinstance(dtype, np.dtype) and dtype.kind in ANY else guess)


def _leader(values: Sequence[Any]) -> Any:
    """The value that says where the call runs, and of what kind its results are."""
    others = (v for v in values if not isinstance(v, np.ndarray) and hasattr(v, "__dlpack__"))
    return next(others, None)


def _as_array(result: Result) -> tuple[Any, tuple[int | None, ...]]:
    """Its dtype and shape. Nested tuples count as an array."""
    if not result.items:
        return (None if result.dtype is None or result.dtype.names else result.dtype), result.shape
    parts = [_as_array(item) for item in result.items]
    if any(dtype is None or shape != parts[0][1] for dtype, shape in parts):
        return None, ()
    pairs = zip(result.items, parts, strict=True)
    kinds = [item.kind(0) if item.kind in _PYTHON_NUMBERS else part[0] for item, part in pairs]
    return np.result_type(*kinds), (len(parts), *parts[0][1])


def _check_outs(job: Job, plan: Plan, outs: Sequence[Any], given: Sequence[Data]) -> Shape:
    """Returns the shape to loop over, since the inputs broadcast to that of `out` too."""
    shape, fixed = plan.shape, False
    for out, own, core, dtype in zip(outs, given, plan.cores, plan.dtypes, strict=True):
        if out is None:
            continue
        if own is None or (isinstance(own, np.ndarray) and not own.flags.writeable):
            what = type(out).__name__ if own is None else "a read-only one"
            raise job.refuse(f"takes as out= an array that it can write, not {what}")
        loop = own.shape[: max(own.ndim - len(core), 0)]
        fits = len(loop) >= len(shape) and all(
            n in (1, m) for n, m in zip(shape[::-1], loop[::-1], strict=False)
        )
        if own.shape != loop + core or not (loop == shape if fixed else fits):
            raise job.refuse(f"gives the shape {shape + core}, and out= has {own.shape}")
        if (
            any(n > 1 and not stride for n, stride in zip(own.shape, own.strides, strict=True))
            and own.size
        ):
            raise job.refuse(f"cannot write to a broadcast out=, with the strides {own.strides}")
        if not np.can_cast(dtype, own.dtype, "same_kind"):
            raise job.refuse(f"gives {dtype}, which does not fit an out= of {own.dtype}")
        shape, fixed = loop, True
    return shape


def _is_in_reach(job: Job, own: Data) -> bool:
    if isinstance(own, np.ndarray):
        return job.is_direct and own.dtype.isnative
    return own is not None and own.device is job.device


def _allocate(job: Job, inputs: Sequence[Any], shape: Shape, dtype: np.dtype[Any]) -> Data:
    """In Fortran's order if the inputs are, as NumPy does."""
    if len(shape) > 1:
        full = [a for a in inputs if getattr(a, "shape", ()) == shape]
        if full and all(isinstance(a, np.ndarray) and a.flags.fnc for a in full):
            return views.transpose(job.result(shape[::-1], dtype), range(len(shape))[::-1])
    return job.result(shape, dtype)


def _deliver(job: Job, target: Data, own: Data, out: Any) -> Any:
    if out is None:
        result = job.give(target)
        return result[()] if type(result) is np.ndarray and not result.ndim else result
    if own is not target:
        computed = target if isinstance(target, np.ndarray) else target.numpy()
        if isinstance(own, np.ndarray):
            own[...] = computed
        else:
            own.copy_from(computed.astype(own.dtype, copy=False))
    announce_write(out, placement_of(job.place))
    return out


@overload
def elementwise(f: Callable[..., Any], /, *, math: str = "default") -> Ufunc: ...


@overload
def elementwise(
    f: str | None = None, /, *, math: str = "default"
) -> Callable[[Callable[..., Any]], Ufunc]: ...


def elementwise(f: Callable[..., Any] | str | None = None, /, *, math: str = "default") -> Any:
    """Make a function of scalars a ufunc: it broadcasts, and takes `out=` and `on=`.

    Given a signature such as "(n),(n)->()", it returns a decorator for a function of core axes.
    """
    if math not in MATH_MODES:
        raise CompileError(f"math={math!r} is not a mode; {did_you_mean(str(math), MATH_MODES)}")
    signature = str(core_axes.parse(f)) if isinstance(f, str) else None

    def decorate(function: Callable[..., Any]) -> Ufunc:
        if not (callable(function) and is_constant(function)):
            raise CompileError(
                f"ol.elementwise() takes a function that a kernel can call, not {function!r}"
            )
        return Ufunc(function, signature, math)

    return decorate if f is None or isinstance(f, str) else decorate(f)
