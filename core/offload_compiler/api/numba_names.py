"""What Numba's own names mean in a kernel: its types, `prange`, and CUDA's positions and atomics.

CUDA's x is the last axis of a launch. Nothing here imports Numba.
"""

import functools
import math
import sys
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from offload_compiler.api import bits
from offload_compiler.api import intrinsics as ol
from offload_compiler.api.callables import dispatcher_of, mark_intrinsic

_NUMBER_TYPES = ("Boolean", "Integer", "Float", "Complex")
_REGISTRIES = ("numba.core.typing.templates", "numba.cuda.typing.templates")


def scalar_type(value: Any) -> Any:
    """NumPy's for one of Numba's, such as `numba.float32`. None for anything else."""
    kind = type(value)
    is_theirs = kind.__name__ in _NUMBER_TYPES and kind.__module__.startswith("numba.")
    return np.sctypeDict.get(value.name) if is_theirs else None


def declared_types(dispatcher: Any) -> dict[str, np.dtype[Any]]:
    """Its `locals=`. Only a number is converted by one."""
    kinds = {name: scalar_type(kind) for name, kind in getattr(dispatcher, "locals", {}).items()}
    return {name: np.dtype(kind) for name, kind in kinds.items() if kind is not None}


class Stencil:
    """What `numba.stencil` makes, with none of the work that Numba does then."""

    def __init__(self, function: FunctionType, **options: Any) -> None:
        self.function, self.options = function, options


def as_stencil(value: Any) -> Stencil | None:
    kind = type(value)
    if kind.__name__ == "StencilFunc" and kind.__module__.startswith("numba."):
        return Stencil(value.kernel_ir.func_id.func, **value.options)
    return value if kind is Stencil else None


def settings_of(function: Any) -> str:
    """All that one of Numba's functions means to a translation, but for its source."""
    dispatcher = dispatcher_of(function)
    signatures = () if getattr(dispatcher, "_can_compile", True) else dispatcher.nopython_signatures
    is_fixed = getattr(function, "_frozen", False) or not getattr(function, "is_dynamic", True)
    parts = (
        sys.modules["numba"].__version__,
        type(function).__name__,
        dispatcher.targetoptions.get("error_model"),
        declared_types(dispatcher),
        signatures,
        is_fixed and function.types,
        getattr(function, "signature", None),
    )
    return repr(parts)


def overloads_of(function: FunctionType) -> list[Any]:
    """Numba's templates for it."""
    return [
        template
        for home in _REGISTRIES
        if home in sys.modules
        for value, type in sys.modules[home].builtin_registry.globals
        if value is function
        for template in getattr(type, "templates", ())
    ]


def is_overloaded(function: FunctionType) -> bool:
    """Whether Numba's code gets another body for it. `register_jitable` gives its own."""
    pickers = (getattr(each, "_overload_func", None) for each in overloads_of(function))
    return any(getattr(pick, "__name__", "") != "ov_wrap" for pick in pickers)


def equivalent(value: Any) -> Any:
    """Anything else stays as it is."""
    if isinstance(value, FunctionType) and str(value.__module__).endswith("cuda.libdevice"):
        return _of_libdevice(value.__name__) or value
    if isinstance(value, type | MethodType) and str(value.__module__).startswith("numba.typed."):
        return _OF_TYPED.get(value.__qualname__, value)
    if type(value).__name__ == "_Intrinsic":
        value = _OF_INTRINSICS.get((value.__module__, value.__name__), value)
    return scalar_type(value) or _equivalents("numba.cuda" in sys.modules).get(id(value), value)


def _empty_list(item_type: Any, allocated: int = 0) -> Any:
    return []


def _empty_dict(key_type: Any, value_type: Any) -> Any:
    return {}


mark_intrinsic(_empty_list, "numba.typed_list")
mark_intrinsic(_empty_dict, "numba.typed_dict")
_OF_TYPED = {"List": list, "Dict": dict, "List.empty_list": _empty_list, "Dict.empty": _empty_dict}


def thread_count() -> int:
    """A work-item runs all of a `prange` itself. A region of `ol.jit` is given the number."""
    return 1


def _set_thread_count(n: int) -> None:
    if n < 1:
        raise ValueError("the number of threads must be at least 1")


def _tuple_setitem(tup: Any, idx: Any, val: Any) -> Any:
    return tuple(val if k == idx else tup[k] for k in range(len(tup)))


def _to_fixed_tuple(array: Any, length: int) -> Any:
    return tuple(array[k] for k in range(length))


_OF_INTRINSICS = {
    ("numba.cpython.unsafe.tuple", "tuple_setitem"): _tuple_setitem,
    ("numba.np.unsafe.ndarray", "to_fixed_tuple"): _to_fixed_tuple,
}


def thread_id() -> int:
    return 0


def _axes(position: Any) -> Any:
    class Axes(NamedTuple):
        @property
        def x(self) -> Any:
            return position(-1)

        @property
        def y(self) -> Any:
            return position(-2)

        @property
        def z(self) -> Any:
            return position(-3)

    return Axes()


def _grid(ndim: int) -> Any:
    if ndim == 1:
        return ol.global_id(-1)
    return tuple(ol.global_id(-1 - axis) for axis in range(ndim))


def _gridsize(ndim: int) -> Any:
    sizes = tuple(ol.group_count(-1 - axis) * ol.group_size(-1 - axis) for axis in range(ndim))
    return sizes[0] if ndim == 1 else sizes


def _atomic_sub(array: Any, index: Any, value: Any) -> Any:
    return ol.atomic_add(array, index, -value)


def _replacing_nan(extreme: Any) -> Any:
    def update(array: Any, index: Any, value: Any) -> Any:
        old = extreme(array, index, value)
        if np.isnan(old) and not np.isnan(value):
            old = ol.atomic_cas(array, index, old, value)
            if not np.isnan(old):  # another work-item replaced it first
                old = extreme(array, index, value)
        return old

    return update


def _compare_and_swap(array: Any, old: Any, value: Any) -> Any:
    return ol.atomic_cas(array, 0, old, value)


def _stepping(step: Any) -> Any:
    def update(array: Any, index: Any, limit: Any) -> Any:
        old, limit = array.dtype.type(0), array.dtype.type(limit)
        while (found := ol.atomic_cas(array, index, old, step(old, limit))) != old:
            old = found
        return old

    return update


def _up_to(old: Any, limit: Any) -> Any:
    return old - old if old >= limit else old + 1


def _down_from(old: Any, limit: Any) -> Any:
    return limit if old == 0 or old > limit else old - 1


def _first_set_bit(x: Any) -> Any:
    return bits.trailing_zeros(x) + 1 if x else 0


def _count_in_group(predicate: Any) -> Any:
    return ol.group_sum(np.int32(bool(predicate)))


def _all_in_group(predicate: Any) -> Any:
    return ol.group_min(np.int32(bool(predicate)))


def _any_in_group(predicate: Any) -> Any:
    return ol.group_max(np.int32(bool(predicate)))


def _select(test: Any, a: Any, b: Any) -> Any:
    return a if test else b


_OF_CUDA: dict[str, Any] = {
    "threadIdx": _axes(ol.local_id),
    "blockIdx": _axes(ol.group_id),
    "blockDim": _axes(ol.group_size),
    "gridDim": _axes(ol.group_count),
    "grid": _grid,
    "gridsize": _gridsize,
    "syncthreads": ol.barrier,
    "syncthreads_count": _count_in_group,
    "syncthreads_and": _all_in_group,
    "syncthreads_or": _any_in_group,
    "selp": _select,
    "fma": bits.fma,
    "cbrt": math.cbrt,
    "popc": bits.popcount,
    "clz": bits.leading_zeros,
    "ffs": _first_set_bit,
    "threadfence": ol.fence,
    "threadfence_block": ol.fence,
    "local.array": ol.private,
    "shared.array": ol.shared,
    "const.array_like": np.asarray,
    "atomic.add": ol.atomic_add,
    "atomic.sub": _atomic_sub,
    "atomic.inc": _stepping(_up_to),
    "atomic.dec": _stepping(_down_from),
    "atomic.min": ol.atomic_min,
    "atomic.max": ol.atomic_max,
    "atomic.nanmin": _replacing_nan(ol.atomic_min),
    "atomic.nanmax": _replacing_nan(ol.atomic_max),
    "atomic.and_": ol.atomic_and,
    "atomic.or_": ol.atomic_or,
    "atomic.xor": ol.atomic_xor,
    "atomic.exch": ol.atomic_exchange,
    "atomic.cas": ol.atomic_cas,
    "atomic.compare_and_swap": _compare_and_swap,
}


def _sincos(x: Any) -> Any:
    return math.sin(x), math.cos(x)


def _rsqrt(x: Any) -> Any:
    return 1 / math.sqrt(x)


_AS_IN_MATH = (
    "acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh erf erfc exp exp2 expm1 fabs "
    "fmod hypot lgamma log log10 log1p log2 pow sin sinh sqrt tan tanh"
)
_OF_LIBDEVICE: dict[str, Any] = {
    **{name: getattr(math, name) for name in _AS_IN_MATH.split()},
    **{name: getattr(np, name) for name in ("ceil", "floor", "fmax", "fmin", "rint", "trunc")},
    "fma": bits.fma,
    "rsqrt": _rsqrt,
    "sincos": _sincos,
}


@functools.cache
def _of_libdevice(name: str) -> Any:
    """A name that ends in an added f is for float32."""
    kind = np.float64 if name in _OF_LIBDEVICE else np.float32
    stem = name if name in _OF_LIBDEVICE else name.removeprefix("fast_").removesuffix("f")
    if (function := _OF_LIBDEVICE.get(stem)) is None:
        return None
    return lambda *numbers: function(*[kind(number) for number in numbers])


@functools.cache
def _equivalents(has_cuda: bool) -> dict[int, Any]:
    """By identity. Their modules keep them alive."""
    numba = sys.modules["numba"]
    found: dict[int, Any] = {id(numba.prange): range, id(numba.pndindex): np.ndindex}
    found[id(numba.literal_unroll)] = tuple
    found |= {id(numba.get_num_threads): thread_count, id(numba.get_thread_id): thread_id}
    found[id(numba.set_num_threads)] = _set_thread_count
    for name, ours in _OF_CUDA.items() if has_cuda else ():
        theirs: Any = sys.modules["numba.cuda"]
        for part in name.split("."):
            theirs = getattr(theirs, part, None)
        if theirs is not None:
            found[id(theirs)] = ours
    return found
