"""What a callable is to the compiler: a builtin with a name, an exception, or one of Numba's."""

import os
import sys
import types
from typing import Any

import numpy as np

from offload import system
from offload.errors import KERNEL_ERRORS
from offload_compiler.api.classes import is_kernel_class, is_plain_enum
from offload_compiler.api.helpers import Helper

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_intrinsics: dict[types.FunctionType, str] = {}
"""Not an attribute, which `functools.wraps` would copy to another function."""


def mark_intrinsic(function: Any, name: str) -> None:
    _intrinsics[function] = name


def builtin_name(value: Any) -> str | None:
    """A name such as "math.sqrt" for a callable that is the compiler's to know, or to refuse."""
    if isinstance(value, types.FunctionType):
        if (name := _intrinsics.get(value)) is not None:
            return name
        path, home = value.__code__.co_filename, str(value.__globals__.get("__name__"))
        is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages" not in path
        if system.BUNDLE:  # where all modules share a folder
            is_standard = home.partition(".")[0] in sys.stdlib_module_names
        if not is_standard and not home.startswith("numpy."):
            return None
        return _public_name(value) or f"{home}.{value.__code__.co_qualname}"
    if isinstance(value, np.ufunc):
        return (
            f"{'numpy' if getattr(np, value.__name__, None) is value else 'ufunc'}.{value.__name__}"
        )
    if isinstance(value, type):
        return (
            _public_name(value) if value.__module__ in ("builtins", "itertools", "numpy") else None
        )
    if not isinstance(value, types.BuiltinFunctionType | type(np.sum)):
        return None
    return _public_name(value) or f"{value.__module__}.{value.__qualname__}"


def _public_name(value: Any) -> str | None:
    """Only if that name is this very object: np.emath.sqrt is not np.sqrt."""
    package = str(value.__module__).lstrip("_").partition(".")[0]
    package = "numpy.linalg" if str(value.__module__).startswith("numpy.linalg") else package
    module = sys.modules.get(package) or sys.modules.get(value.__module__)
    is_it = module is not None and vars(module).get(value.__name__) is value
    return f"{package}.{value.__name__}" if is_it else None


def raised_as(kind: object) -> str | None:
    """For a class of exception, the name of its nearest base that a device can report."""
    bases = kind.__mro__ if isinstance(kind, type) else ()
    known = (base.__name__ for base in bases if base.__module__ == "builtins")
    return next((name for name in known if name in KERNEL_ERRORS), None)


def is_constant(value: object) -> bool:
    """Whether an argument is fixed at compile time."""
    if value is None or isinstance(value, str | np.dtype | types.FunctionType | Helper):
        return True
    is_class = builtin_name(value) is not None or is_kernel_class(value)
    return is_class or is_plain_enum(type(value)) or is_numba_function(value)


def is_numba_function(value: object) -> bool:
    dispatchers = sys.modules.get("numba.core.dispatcher")
    is_jitted = dispatchers is not None and isinstance(value, dispatchers.Dispatcher)
    return is_jitted or is_for_cuda(value) or is_vectorized(value) or is_generalised(value)


def is_for_cpu(value: object) -> bool:
    """Whether it is from `numba.jit` or `numba.njit`."""
    return _is_numbas(value, "CPUDispatcher")


def is_vectorized(value: object) -> bool:
    """Whether it is from `numba.vectorize`."""
    return _is_numbas(value, "DUFunc")


def is_generalised(value: object) -> bool:
    """Whether it is from `numba.guvectorize`."""
    return _is_numbas(value, "GUFunc")


def dispatcher_of(numba_function: Any) -> Any:
    """What holds its source. A ufunc's has no public name, and pickling drops `__wrapped__`."""
    if is_generalised(numba_function):
        return numba_function.gufunc_builder.nb_func
    return getattr(numba_function, "_dispatcher", numba_function)


def is_for_cuda(value: object) -> bool:
    """Whether it is from `cuda.jit`."""
    return _is_numbas(value, "CUDADispatcher")


def _is_numbas(value: object, class_name: str) -> bool:
    kind = type(value)
    return kind.__name__ == class_name and kind.__module__.startswith("numba.")
