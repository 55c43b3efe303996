"""What the passes must know of a printer's target."""

from offload_compiler import ir
from offload_compiler.gpu.traits import Traits


class PrinterTraits(Traits):
    keeps_calls = has_long_grids = False
    signals_faults = True

    def __init__(self, lacks: frozenset[str] = frozenset()) -> None:
        self.lacks = lacks
        self.relies_on: set[str] = set()

    def has(self, feature: str) -> bool:
        """Whoever asks will use it, so it is noted."""
        if feature not in self.lacks:
            self.relies_on.add(feature)
        return feature not in self.lacks

    def has_atomic_sum(self, type: ir.Type, space: ir.Type) -> bool:
        return type is ir.types.F32 and space is ir.types.GLOBAL and self.has("float32 atomics")

    def has_wide_atomics(self) -> bool:
        return self.has("int64 atomics")
