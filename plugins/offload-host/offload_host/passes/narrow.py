"""Compute in 32 bits the integers that are vectors, where their ranges allow. Scalars gain nothing.

%2: int64 = cast %loaded            %3: int32 = and %loaded, 255:int32
%3: int64 = and %2, 255             %4: int64 = cast %3
"""

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import I32
from offload_compiler.passes.narrow import narrow_integers
from offload_host.plan.lanes import lanes_of
from offload_host.plan.variant import Schedule


def narrow_vectors(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    lanes, ranges = lanes_of(kernel), ranges_of(kernel)

    def tests_a_wide_number(op: ir.Op | None) -> bool:
        """As `n % 2 == 0` does. Packing the remainders would cost more than it saves."""
        source = op.args[0].source if op is not None and op.name in ir.COMPARISONS else None
        return source is not None and source.name == "mod" and not ranges.fits(source.args[0], I32)

    return narrow_integers(
        kernel,
        lambda value: lanes.stride(value) is VARYING and not tests_a_wide_number(value.source),
    )
