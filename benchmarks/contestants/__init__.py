"""The workloads in each tool.

A module's `variants()` gives, for each way to use the tool, its workloads by name. Each takes the
output and the inputs, does what is not timed, and returns what is: a function that fills it.
"""

BY_HAND = ", lanes by hand"
"""Ends the label of a variant that is compared on a row of its own."""
MODULES = {
    "offload": "with_offload",
    "Numba": "with_numba",
    "C": "with_c",
    "ISPC": "with_ispc",
    "Halide": "with_halide",
    "PoCL": "with_pocl",
    "Warp": "with_warp",
    "Taichi": "with_taichi",
}
