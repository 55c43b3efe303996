"""The derivatives of what a program calls, by NumPy's topics. `declaring.py` says how to add one.

Rules are written in the functions that have rules, so they run on any device, and an outer level
can differentiate them again.
"""

from offload_compiler.gradients.rules import (
    arithmetic,
    choices,
    custom,
    draws,
    elementary,
    fourier,
    gathers,
    indexing,
    interpolation,
    lengths,
    linalg,
    methods,
    operators,
    ordering,
    products,
    reductions,
    scans,
    shapes,
    spectra,
    statistics,
    values,
    whole_arrays,
)
from offload_compiler.gradients.rules.registry import find

__all__ = [
    "arithmetic",
    "choices",
    "custom",
    "draws",
    "elementary",
    "find",
    "fourier",
    "gathers",
    "indexing",
    "interpolation",
    "lengths",
    "linalg",
    "methods",
    "operators",
    "ordering",
    "products",
    "reductions",
    "scans",
    "shapes",
    "spectra",
    "statistics",
    "values",
    "whole_arrays",
]
