"""Every kind of value and every builtin. Each file registers its own as it is imported."""

# ruff: noqa: F401
from offload_compiler.frontend import calls, derivative_rules, derivatives
from offload_compiler.frontend.builtins import (
    aggregates,
    ambient,
    dtypes,
    intrinsics,
    list_primitives,
    math_calls,
    mixed_calls,
    numpy_arrays,
    numpy_calls,
    python_builtins,
    results,
    rounding,
)
from offload_compiler.frontend.builtins.registry import BUILTINS
from offload_compiler.frontend.kinds import (
    array,
    closures,
    complexes,
    dicts,
    enums,
    generators,
    instances,
    jagged,
    list_items,
    list_memory,
    lists,
    lookups,
    mixed_numbers,
    number,
    optional,
    ranges,
    records,
    sets,
    static,
    tables,
    times,
    tuples,
)

NAMES = frozenset(BUILTINS)
"""Of all the functions that the compiler knows."""
