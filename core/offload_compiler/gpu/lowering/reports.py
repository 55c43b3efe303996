"""Write faults and messages into the buffers that `gpu_abi` describes.

    report 3, %i                %1 = atomic<exchange> fault[CLAIMED], 1
                                if %1 == 0: store fault[TAG...], tag, 3, %i

It makes no call, so that a check costs a kernel no stack and few registers.
"""

from collections.abc import Sequence

from offload.backend import gpu_abi
from offload_compiler import ir
from offload_compiler.gpu.lowering.base import Lowering, names_reached
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import GLOBAL, I64, U32, U64

_HIDDEN = {gpu_abi.FAULT: GLOBAL, gpu_abi.TAG: I64}


class Reports(Lowering[Traits]):
    concerns = frozenset({"report", "message"})

    def parameters(self, params: Sequence[ir.Value]) -> Sequence[ir.Value]:
        self._passed = {name: ir.Value(type) for name, type in _HIDDEN.items() if self.is_helper}
        return [*params, *self._passed.values()]

    def hidden(self, name: str) -> Expression:
        if self.is_helper:
            return self.wrap(self._passed[name])
        return self.given("parameter", _HIDDEN[name], name)

    def op(self, op: ir.Op) -> None:
        if op.name == "report":
            self.report(list(map(self.of, op.args)))
        elif op.name == "message":
            self._send(op.number, [self.of(arg).bits.to(U64) for arg in op.args])
        elif op.name == "call" and "report" in names_reached(op.callee):
            args = self.all(op.args) + [self.hidden(name).value for name in _HIDDEN]
            self.define(op.results, self.call(self.helper(op.callee), args))
        else:
            super().op(op)

    def report(self, words: Sequence[Expression]) -> None:
        """The first is the site."""
        record = self.hidden(gpu_abi.FAULT)
        with self.when(self.place(record, U32).atomic("exchange", 1).eq(0)):
            tag = self.hidden(gpu_abi.TAG)
            self._store(record, tag.like(gpu_abi.FAULT_TAG), [tag, *words])
            if self.traits.signals_faults:
                signal = self.place(record, U64, gpu_abi.FAULT_SIGNAL * gpu_abi.WORD).load()
                with self.when(signal.ne(0) | self.traits.has_addresses):
                    self.place(signal.view(GLOBAL), U32).store(1)

    def _send(self, site: int, words: Sequence[Expression]) -> None:
        buffer = self.given("parameter", GLOBAL, gpu_abi.MESSAGES)
        size, room = len(words) + 2, gpu_abi.MESSAGE_WORDS - gpu_abi.FIRST_MESSAGE
        cursor = self.place(buffer, U32, gpu_abi.CURSOR * gpu_abi.WORD)
        with self.builder.block() as done:
            with self.when(cursor.load(is_atomic=True) < room):  # or the cursor could wrap
                start = cursor.atomic("add", size)
                first = start.to(I64) + gpu_abi.FIRST_MESSAGE
                with self.when(start <= room - size):
                    self._store(buffer, first, [first.like(site), first.like(len(words)), *words])
                    self.leave(done)
                with self.when(start < room):
                    self._store(buffer, first, [first.like(-1)])
            self.place(buffer, U32, gpu_abi.DROPPED * gpu_abi.WORD).atomic("add", 1)
            self.leave(done)

    def _store(self, buffer: Expression, first: Expression, words: Sequence[Expression]) -> None:
        for number, word in enumerate(words):
            self.place(buffer, word.type, (first + number) * gpu_abi.WORD).store(word)
