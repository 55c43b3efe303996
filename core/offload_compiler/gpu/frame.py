"""A function being built for a GPU: its hidden parameters, and what it turns out to need."""

from typing import Any

from offload_compiler import ir
from offload_compiler.gpu.dialect import GLOBAL_SPACE, SHARED_SPACE, Dialect
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand

GLOBAL_POINTER = llvm.pointer(GLOBAL_SPACE)

_FORMATS = {"q": llvm.I64, "i": llvm.I32, "f": llvm.FLOAT, "d": llvm.DOUBLE, "P": GLOBAL_POINTER}
_ALIGNMENT = 16


class Frame:
    def __init__(self, b: llvm.Builder, dialect: Dialect, *, dynamic_shared: bool = False) -> None:
        self.b = b
        self.dialect = dialect
        self.needs: set[str] = set()
        self.shared_bytes = 0
        self.on_device: set[ir.Value] = set()
        """Pointers that are known to be to the device's own memory."""
        self.parameters: dict[tuple[int | str, str], Operand] = {}
        """Those of `gpu_abi`, in their order."""
        self._dynamic = b.module.shared(None, 1, SHARED_SPACE) if dynamic_shared else None
        self._shared: dict[object, Operand] = {}
        self._offsets: dict[int | str, Operand] = {}
        b.aligned, b.scope = True, dialect.device_scope

    def parameter(self, source: int | str, format: str = "q", qualifiers: str = "") -> Operand:
        if (source, format) not in self.parameters:
            self.parameters[source, format] = self.b.add_parameter(_FORMATS[format], qualifiers)
            if format == "P" and self.dialect.points_with_offsets:
                self._offsets[source] = self.b.add_parameter(llvm.I64)
        value = self.parameters[source, format]
        return self.b.offset(value, self._offsets[source]) if source in self._offsets else value

    def shared(self, owner: object, size: int, unit: int) -> Operand:
        if owner not in self._shared:
            if self._dynamic is None:
                prefix = f"{self.b.name}." if self.dialect.names_shared_by_kernel else ""
                self._shared[owner] = self.b.module.shared(size, unit, SHARED_SPACE, prefix)
            else:
                place = f"getelementptr (i8, {self._dynamic}, i64 {self.shared_bytes})"
                self._shared[owner] = Operand(self._dynamic.type, place)
            self.shared_bytes += size + -size % _ALIGNMENT
        return self._shared[owner]

    def facts(self) -> dict[str, Any]:
        return {
            "parameters": list(self.parameters),
            "signals": self.dialect.signals_faults,
            "needs": sorted(self.needs),
            "shared_bytes": self.shared_bytes,
            "dynamic_shared_bytes": self.shared_bytes if self._dynamic else 0,
        }
