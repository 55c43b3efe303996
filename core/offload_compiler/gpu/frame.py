"""A function being built for a GPU: its hidden parameters, and what it turns out to need."""

from collections.abc import Sequence
from typing import Any

from offload.backend import gpu_abi
from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.gpu.dialect import GLOBAL_SPACE, SHARED_SPACE, Dialect
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constant
from offload_compiler.llvm.scalar import index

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
            "signals": self.dialect.has_addresses,
            "needs": sorted(self.needs),
            "shared_bytes": self.shared_bytes,
            "dynamic_shared_bytes": self.shared_bytes if self._dynamic else 0,
        }

    def report_fault(self, site: int, words: Sequence[Operand]) -> None:
        """It makes no call, so that a check costs a kernel no stack and few registers."""
        b, record = self.b, self.parameter(gpu_abi.FAULT, "P")
        claimed = b.atomic("xchg", record, constant(llvm.I32, 1), "monotonic")
        with b.when(b.compare("eq", claimed, 0)):
            tag = self.parameter(gpu_abi.TAG)
            self._store_words(record, gpu_abi.FAULT_TAG, [tag, index(site), *words])
            if self.dialect.has_addresses:
                signal = b.load(llvm.I64, b.offset(record, gpu_abi.FAULT_SIGNAL * gpu_abi.WORD))
                b.store(constant(llvm.I32, 1), b.convert("inttoptr", signal, GLOBAL_POINTER))

    def send_message(self, site: int, words: Sequence[Operand]) -> None:
        b, buffer, done = self.b, self.parameter(gpu_abi.MESSAGES, "P"), self.b.label()
        size, room = len(words) + 2, gpu_abi.MESSAGE_WORDS - gpu_abi.FIRST_MESSAGE
        # Looking first keeps the cursor from wrapping.
        with b.when(b.compare("ult", b.load(llvm.I32, buffer, "monotonic"), room)):
            start = b.atomic("add", buffer, constant(llvm.I32, size), "monotonic")
            place = b.offset(buffer, b.resize(start, llvm.I64), gpu_abi.WORD)
            with b.when(b.compare("ule", start, room - size)):
                head = [index(site), index(len(words))]
                self._store_words(place, gpu_abi.FIRST_MESSAGE, [*head, *words])
                b.branch(done)
            with b.when(b.compare("ult", start, room)):
                self._store_words(place, gpu_abi.FIRST_MESSAGE, [index(-1)])
        dropped = b.offset(buffer, gpu_abi.DROPPED * gpu_abi.WORD)
        b.atomic("add", dropped, constant(llvm.I32, 1), "monotonic")
        b.start(done)

    def _store_words(self, pointer: Operand, first: int, words: Sequence[Operand]) -> None:
        for number, word in enumerate(words, start=first):
            self.b.store(word, self.b.offset(pointer, number * gpu_abi.WORD))


def can_fail(op: ir.Op) -> bool:
    if op.name == "call":
        return _callee_can_fail(op.callee)
    return op.name == "check" or (op.name in ir.ACCESSES and op.access.site is not None)


@per_function
def _callee_can_fail(function: ir.Function) -> bool:
    return any(map(can_fail, ir.operations([function.body])))
