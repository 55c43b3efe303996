"""Lowers what a kernel and its helpers have in common: memory, atomics and calls."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from offload.backend import gpu_abi
from offload.backend.target import SMALL
from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.gpu.dialect import GLOBAL_SPACE, SHARED_SPACE
from offload_compiler.gpu.frame import Frame, can_fail
from offload_compiler.ir import types
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import Arithmetic, register_type
from offload_compiler.llvm.builder import Operand, constant
from offload_compiler.llvm.scalar import ScalarLowering

_RELAXED, _ESTIMATE = "monotonic", "_estimate"
_NEAR = 1 << 20
_MANY_CALLERS, _GROWTH = 5, 12_000
"""The calls of one helper share this much of LLVM's cost: five of its usual threshold for a GPU."""


class FunctionLowering(ScalarLowering):
    def __init__(self, frame: Frame, kernel: ir.Kernel, calls: "CallSites") -> None:
        dialect = frame.dialect
        arithmetic = Arithmetic(frame.b, kernel.math, halves_in_hardware=dialect.has_halves)
        super().__init__(arithmetic, kernel)
        self.frame = frame
        self.dialect = dialect
        self.calls = calls
        self._spaces = {
            types.GLOBAL: GLOBAL_SPACE,
            types.SHARED: SHARED_SPACE,
            types.PRIVATE: dialect.stack_space,
            types.CONSTANT: dialect.constant_space,
        }

    def type_of(self, value: ir.Value) -> llvm.Type:
        type = value.type
        return llvm.pointer(self._spaces[type]) if type.is_pointer else register_type(type)

    def operand(self, value: ir.Value) -> Operand:
        if isinstance(value, ir.Const) and value.type.is_pointer:  # a null has its space too
            return constant(self.type_of(value), 0)
        return super().operand(value)

    def fault(self, site: int, words: Sequence[Operand]) -> None:
        self.frame.report_fault(site, words)
        self.give_up()

    def give_up(self) -> None:
        """After a fault has been reported."""
        self.b.finish()

    def element(self, op: ir.Op) -> Operand:
        """Axis by axis, as C would, so that LLVM finds neighbours at constant distances."""
        b, at = self.b, ir.Address.of(op)
        pointer = b.offset(self.operand(at.base), self.operand(at.offset))
        for axis, stride in enumerate(at.strides):
            index = self.checked_index(op, axis)
            if isinstance(stride, ir.Const) and stride.value > 0:
                if at.base.type is types.SHARED:  # it is small
                    index = b.resize(index, llvm.I32)
                pointer = b.offset(pointer, index, stride.value, "inbounds nuw")
            else:
                if self._is_short(op, axis) and not self.ranges.fits(at.indices[axis], types.I32):
                    index = b.resize(b.resize(index, llvm.I32), llvm.I64)
                pointer = b.offset(pointer, b.binary("mul", index, self.operand(stride), "nsw"))
        return pointer

    def _is_short(self, op: ir.Op, axis: int) -> bool:
        """Whether an index that is in bounds fits 32 bits."""
        return self.ranges.fits(ir.Address.of(op).extents[axis], types.I32)

    def checked_index(
        self, op: ir.Op, axis: int, report: Callable[[ir.Op], None] | None = None
    ) -> Operand:
        """In 32 bits where they are enough. A wrap takes no branch, which would split the loop."""
        b, at = self.b, ir.Address.of(op)
        index, extent = self.operand(at.indices[axis]), self.operand(at.extents[axis])
        if self.is_in_bounds(op, axis):
            return index
        may_wrap = not self.ranges.is_nonnegative(at.indices[axis])
        if self.ranges[at.extents[axis]][1] <= SMALL:
            if self.ranges.fits(at.indices[axis], types.I32):
                index, extent = b.resize(index, llvm.I32), b.resize(extent, llvm.I32)
            elif may_wrap:
                index, extent = self._shortened(at.indices[axis]), b.resize(extent, llvm.I32)
        if may_wrap:
            from_end = b.binary("add", index, extent)
            # Unsigned, the one of the two that is in bounds is the lesser.
            index = b.intrinsic("umin", index, from_end)
        if op.access.site is not None:
            with b.when(b.compare("uge", index, extent), rarely=True):
                (report or self.index_fault)(op)
        return b.resize(index, llvm.I64)

    def _shortened(self, index: ir.Value) -> Operand:
        """In 32 bits, and still far out of bounds if it does not fit. Neighbours share the test."""
        b = self.b
        match index.source:
            case ir.Op(name="add" | "sub" as name, args=[base, ir.Const() as step]) if (
                abs(step.value) < _NEAR
            ):
                pass
            case _:
                name, base, step = "add", index, ir.Const(index.type, 0)
        short = b.resize(wide := self.operand(base), llvm.I32)
        is_cut = b.compare("ne", b.resize(short, llvm.I64, signed=True), wide)
        return b.binary(name, b.select(is_cut, types.I32.min, short), step.value)

    def op(self, op: ir.Op) -> None:
        if op.name in ("add", "sub", "mul") and op.result.type.is_signed and self._is_exact(op):
            left, right = map(self.operand, op.args)
            is_unsigned = all(map(self.ranges.is_nonnegative, (*op.args, op.result)))
            self.values[op.result] = self.b.binary(
                op.name, left, right, "nuw " * is_unsigned + "nsw"
            )
        elif op.name == "cast" and self._widens_a_count(op):
            self.values[op.result] = self.b.resize(
                self.operand(op.args[0]), self.type_of(op.result)
            )
        elif op.name in ir.PURE and (result := self._in_float_hardware(op)):
            self.values[op.result] = result
        else:
            super().op(op)

    def _in_float_hardware(self, op: ir.Op) -> Operand | None:
        b, dialect, type = self.b, self.dialect, op.result.type
        if op.name.endswith(_ESTIMATE):
            return dialect.estimate(b, op.name.removesuffix(_ESTIMATE), self.operand(op.args[0]))
        if op.name in ("cast", "truncate") and op.args[0].type.is_float and type.is_integer:
            is_native = op.args[0].type is not types.F16 and type.bits >= 32
            return dialect.truncate(b, self.operand(op.args[0]), type) if is_native else None
        if op.exact or self.kernel.math == "strict" or not type.is_float or type is types.F16:
            return None
        if op.name == "div" and self.kernel.math == "fast" and type is types.F32:
            return dialect.divide_roughly(b, *map(self.operand, op.args))
        may_fuse = op.info == ir.FUSED or (op.name in ("add", "sub") and self.kernel.math == "fast")
        for side, term in enumerate(op.args if may_fuse and not dialect.fuses else ()):
            if (product := term.source) and product.name == "mul" and not product.exact:
                args = [*map(self.operand, product.args), self.operand(op.args[1 - side])]
                if op.name == "sub":
                    args[0 if side else 2] = b.negate_float(args[0 if side else 2])
                return b.intrinsic("fma", *args)
        return None

    def _is_exact(self, op: ir.Op) -> bool:
        """A result that could wrap has the whole range of its type."""
        return self.ranges[op.result] != (op.result.type.min, op.result.type.max)

    def _widens_a_count(self, op: ir.Op) -> bool:
        source, result = op.args[0], op.result
        return (
            source.type.is_integer and result.type.is_integer and self.ranges.is_nonnegative(source)
        )

    def access(self, op: ir.Op, values: Sequence[Operand] | None = None) -> Operand | None:
        self.b.aligned = self.kernel.aligned
        result = super().access(op, values)
        self.b.aligned = True
        return result

    def atomic(self, op: ir.Op, pointer: Operand, values: Sequence[Operand]) -> Operand:
        b, kind, element = self.b, op.access.atomic, op.element
        is_shared = op.args[0].type is types.SHARED
        if not (self.kernel.aligned or self._is_of_plain_array(op)):
            raise CompileError(
                f"{':'.join(map(str, op.where or ()))}: on a GPU, work-items cannot update one "
                "field of packed records; make their dtype with align=True"
            )
        b.aligned = True
        if element.bits == 64:
            self.frame.needs.add("int64 atomics")
        b.scope = self.dialect.group_scope if is_shared else self.dialect.device_scope
        # The instruction flushes subnormals on some GPUs.
        adds_floats = self.dialect.adds_floats_atomically and self.kernel.math != "strict"
        is_own = op.args[0] in self.frame.on_device
        b.atomic_metadata = self.dialect.device_atomics if is_own else ()
        if element.bits < 32:
            old = self._atomic_within_word(op, pointer, values)
        elif element.is_integer and kind in ("min", "max"):
            old = b.atomic(kind if element.is_signed else f"u{kind}", pointer, values[0], _RELAXED)
        elif element.is_float and kind == "add" and adds_floats:
            old = b.atomic("fadd", pointer, values[0], _RELAXED)
        else:
            old = super().atomic(op, pointer, values)
        b.scope, b.atomic_metadata = self.dialect.device_scope, ()
        return old

    def _is_of_plain_array(self, op: ir.Op) -> bool:
        base, size, params = op.args[0], op.element.size, self.kernel.function.params
        if base.source is not None and base.source.name == "storage":
            return bool(base.source.storage.unit == size)
        return any(params[a.position] is base and a.itemsize == size for a in self.kernel.arrays)

    def _atomic_within_word(
        self, op: ir.Op, pointer: Operand, values: Sequence[Operand]
    ) -> Operand:
        """GPUs have no atomics on bytes, so this swaps the 32 bits around the element."""
        b, type = self.b, values[0].type
        lead = b.binary("and", b.convert("ptrtoint", pointer, llvm.I64), 3)
        word = b.offset(pointer, b.binary("mul", lead, -1))
        shift = b.binary("shl", b.resize(lead, llvm.I32), 3)
        seen, retry = b.variable(llvm.I32), b.label()
        b.set(seen, b.load(llvm.I32, word, _RELAXED))
        b.start(retry)
        expected = b.get(seen)
        old = b.resize(b.binary("lshr", expected, shift), type)
        change = b.resize(b.binary("xor", old, self.updated(op, old, values)), llvm.I32)
        wanted = b.binary("xor", expected, b.binary("shl", change, shift))
        b.set(seen, found := b.compare_and_swap(word, expected, wanted, _RELAXED))
        b.branch_if(b.compare("ne", found, expected), retry)
        return old

    def call(self, op: ir.Op, args: Sequence[Operand]) -> list[Operand]:
        """The results come back in registers, after whether the helper failed, if it can."""
        b, fails = self.b, can_fail(op)
        fields = [llvm.I1] * fails + [self.type_of(result) for result in op.results]
        if op.callee not in b.module.helpers:
            self._define(op.callee, fields, fails=fails)
        reporting = [(gpu_abi.FAULT, "P"), (gpu_abi.TAG, "q")] if fails else []
        passed = [*args, *(self.frame.parameter(*hidden) for hidden in reporting)]
        name = b.module.helpers[op.callee]
        whole = b.call(name, llvm.structure(fields) if fields else llvm.VOID, passed)
        self.calls.mark(b, op, name)
        results = [b.field(whole, position, type) for position, type in enumerate(fields)]
        if fails:
            with b.when(results.pop(0), rarely=True):
                self.give_up()
        return results

    def _define(self, callee: ir.Function, fields: Sequence[llvm.Type], *, fails: bool) -> None:
        module = self.b.module
        readable = callee.name if callee.name.isascii() and callee.name.isidentifier() else "helper"
        name = module.helpers[callee] = f"{readable}__{len(module.helpers)}"
        attributes = [*["noinline"] * (callee.inline is False), *self.calls.describe(name)]
        attributes[:0] = self.dialect.fast_attributes if self.kernel.math == "fast" else ()
        if callee.callers >= _MANY_CALLERS:  # LLVM weighs each call alone, and not their sum
            attributes.insert(0, f'"function-inline-threshold"="{_GROWTH // callee.callers}"')
        result = llvm.structure(fields) if fields else llvm.VOID
        params = [self.type_of(param) for param in callee.params]
        b = llvm.Builder(module, name, result, params, attributes, linkage="internal")
        args, frame = list(b.params), Frame(b, self.dialect)
        frame.needs = self.frame.needs
        if fails:
            frame.parameter(gpu_abi.FAULT, "P")
            frame.parameter(gpu_abi.TAG)
        with self.calls.inside(name):
            helper = _Helper(frame, self.kernel._replace(function=callee, known={}), self.calls)
            results = [constant(llvm.I1, 0)] * fails + helper.lower(args)
        b.finish(b.assemble(results) if results else None)


class _Helper(FunctionLowering):
    def special(self, op: ir.Op, args: Sequence[Operand]) -> Operand | None:
        raise AssertionError(f"{op.name} in a function that was kept apart")

    def give_up(self) -> None:
        zeros = [constant(self.type_of(result), 0) for result in self.function.body.results]
        self.b.finish(self.b.assemble([constant(llvm.I1, 1), *zeros]))


class CallSites:
    """Does nothing here. A report gives each call a location, to find it in LLVM's remarks."""

    def begin(self, module: llvm.Module) -> None:
        pass

    def describe(self, function: str) -> list[str]:
        return []

    def inside(self, function: str) -> AbstractContextManager[None]:
        return nullcontext()

    def mark(self, b: llvm.Builder, op: ir.Op, callee: str) -> None:
        pass
