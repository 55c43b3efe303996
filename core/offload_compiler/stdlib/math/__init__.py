"""Math functions, written once in the kernel language for float32 and float64.

They are compiled with no checks and rounded exactly as written, so every target gives the same
bits. They also run as plain Python on NumPy scalars, which is how the interpreter calls them: so
no variable here may rely on a weak number converting where paths meet.
"""

import importlib
from typing import Any

_MODULES = {
    "primitives": "sqrt floor ceil trunc rint copysign fma",
    "basic": (
        "fabs isnan isinf isfinite signbit sign square minimum maximum fmin fmax clip degrees "
        "radians nextafter integer_power hypot hypot_of_3"
    ),
    "division": "fmod remainder floor_divide divide_integers",
    "exponential": "exp exp2 expm1",
    "logarithm": "log log2 log10 log1p log_of_2",
    "power": "power cbrt",
    "trigonometric": "sin cos tan",
    "inverse_trigonometric": "asin acos atan atan2",
    "hyperbolic": "sinh cosh tanh asinh acosh atanh",
    "error_function": "erf erfc",
    "special": "gamma lgamma sinc logaddexp",
    "parts": "frexp ldexp modf gcd isclose round_to_decimals round_quotient power_of_ten",
    "tangents": "frozen slope forward_only chain absorbing",
}
_APPROXIMATED = ("erf", "log")
_ESTIMATED = ("sqrt", "exp", "exp2", "log", "log2", "log10", "sin", "cos", "tan", "erf", "power")
_HAVE_ESTIMATES = ("cuda", "rocm", "opencl", "vulkan")
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names.split()}


def find(name: str, mode: str = "default", backend: str = "host") -> Any:
    if name.startswith("array."):
        return getattr(importlib.import_module("..arrays", __name__), name.removeprefix("array."))
    if name.startswith("linalg."):
        module, _, function = name.rpartition(".")
        return getattr(importlib.import_module(f"..{module}", __name__), function)
    if name.startswith("complex_"):
        return getattr(importlib.import_module(".complex_functions", __name__), name)
    module = "approximate" if mode == "fast" and name in _APPROXIMATED else _MODULE_OF[name]
    if mode == "fast" and backend in _HAVE_ESTIMATES and name in _ESTIMATED:
        module = "estimates"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
