"""NumPy's functions on whole arrays."""

from offload_compiler.frontend.builtins.registry import Takes, register, register_sources
from offload_compiler.frontend.ndarrays import (
    axes,
    creation,
    linear_algebra,
    ordering,
    reductions,
    shapes,
)
from offload_compiler.stdlib import (
    counting,
    differences,
    grids,
    joining,
    layout,
    matrices,
    polynomials,
    predicates,
    products,
    rearrangements,
    selections,
    spacing,
    statistics,
)

register(axes.PRIMITIVES | creation.PRIMITIVES | shapes.PRIMITIVES)
for _topic in (creation, shapes, ordering, reductions, linear_algebra):
    register(_topic.HANDLERS, Takes.ARRAYS)


register_sources(
    "numpy",
    counting,
    differences,
    grids,
    joining,
    layout,
    matrices,
    polynomials,
    predicates,
    products,
    rearrangements,
    selections,
    spacing,
    statistics,
    takes=Takes.ARRAYS,
)
