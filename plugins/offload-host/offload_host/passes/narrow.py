"""Compute in 32 bits the integers that are vectors, where their ranges allow. Scalars gain nothing.

%2: int64 = cast %loaded            %3: int32 = and %loaded, 255:int32
%3: int64 = and %2, 255             %4: int64 = cast %3
"""

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.passes.narrow import narrow_integers
from offload_host.plan.lanes import lanes_of
from offload_host.plan.variant import Form


def narrow_vectors(kernel: ir.Kernel, form: Form) -> ir.Kernel:
    lanes = lanes_of(kernel)
    return narrow_integers(kernel, lambda value: lanes.stride(value) is VARYING)
