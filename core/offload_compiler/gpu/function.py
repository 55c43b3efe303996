"""Prints what a lowered kernel and its helpers have in common, as LLVM IR."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from offload_compiler import ir
from offload_compiler.gpu.dialect import GLOBAL_SPACE, SHARED_SPACE
from offload_compiler.gpu.frame import Frame
from offload_compiler.gpu.lowering.base import ALIGNED, RELAXED
from offload_compiler.ir import types
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import Arithmetic, register_type
from offload_compiler.llvm.builder import Operand, constant
from offload_compiler.llvm.scalar import ScalarLowering

_RELAXED, _ESTIMATE = "monotonic", "_estimate"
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
        raise AssertionError("a check was not lowered")

    def special(self, op: ir.Op, args: Sequence[Operand]) -> Operand | None:
        assert op.name == "fence", f"{op.name} was not lowered, or is outside the kernel"
        self.dialect.fence(self.b)
        return None

    def jump(self, jump: ir.Jump) -> None:
        if jump.when is not None and (hint := jump.when.source) and hint.name == "likely":
            self.assign(jump.target.results, jump.args)
            self.b.branch_if(self.operand(jump.when), self.ends[jump.target], likely=True)
        else:
            super().jump(jump)

    def element(self, op: ir.Op) -> Operand:
        """Axis by axis, as C would, so that LLVM finds neighbours at constant distances."""
        b, at = self.b, ir.Address.of(op)
        pointer = b.offset(self.operand(at.base), self.operand(at.offset))
        for axis, stride in enumerate(at.strides):
            index = self.operand(at.indices[axis])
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

    def op(self, op: ir.Op) -> None:
        if op.name == "likely":
            self.values[op.result] = self.operand(op.args[0])
        elif op.name in ("cast", "bitcast") and op.result.type.is_pointer:
            address = self.operand(op.args[0])
            self.values[op.result] = self.b.convert("inttoptr", address, self.type_of(op.result))
        elif op.name == "bitcast" and op.args[0].type.is_pointer:
            self.values[op.result] = self.b.convert("ptrtoint", self.operand(op.args[0]), llvm.I64)
        elif op.name == "select" and self._chooses_an_address(op):
            condition, *arms = map(self.operand, op.args)
            address = self.b.select(
                condition, *(self.b.convert("ptrtoint", a, llvm.I64) for a in arms)
            )
            self.values[op.result] = self.b.convert("inttoptr", address, self.type_of(op.result))
        elif op.info == ir.NO_WRAP:
            left, right = map(self.operand, op.args)
            self.values[op.result] = self.b.binary(op.name, left, right, "nuw nsw")
        elif op.name in ("add", "sub", "mul") and op.result.type.is_signed and self._is_exact(op):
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

    def _chooses_an_address(self, select: ir.Op) -> bool:
        is_in_arena = any(arm.source and arm.source.name == "bitcast" for arm in select.args[1:])
        return self.dialect.types_pointers and select.result.type is types.GLOBAL and is_in_arena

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
        b, is_shared = self.b, op.args[0].type is types.SHARED
        b.aligned = self.kernel.aligned or op.access.hint == ALIGNED
        b.scope = self.dialect.group_scope if is_shared else self.dialect.device_scope
        if op.access.hint == RELAXED:
            return self.dialect.load_atomically(b, register_type(op.element), self.element(op))
        return super().access(op, values)

    def atomic(self, op: ir.Op, pointer: Operand, values: Sequence[Operand]) -> Operand:
        b, kind, element = self.b, op.access.atomic, op.element
        if element.bits == 64:
            self.frame.needs.add("int64 atomics")
        is_own = op.args[0] in self.frame.on_device
        b.atomic_metadata = self.dialect.device_atomics if is_own else ()
        if element.is_float:
            return b.atomic("fadd", pointer, values[0], _RELAXED)
        if kind in ("min", "max"):
            return b.atomic(kind if element.is_signed else f"u{kind}", pointer, values[0], _RELAXED)
        return super().atomic(op, pointer, values)

    def call(self, op: ir.Op, args: Sequence[Operand]) -> list[Operand]:
        """The results come back in registers."""
        b, fields = self.b, [self.type_of(result) for result in op.results]
        if op.callee not in b.module.helpers:
            self._define(op.callee, fields)
        name = b.module.helpers[op.callee]
        whole = b.call(name, llvm.structure(fields) if fields else llvm.VOID, args)
        self.calls.mark(b, op, name)
        return [b.field(whole, position, type) for position, type in enumerate(fields)]

    def _define(self, callee: ir.Function, fields: Sequence[llvm.Type]) -> None:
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
        frame = Frame(b, self.dialect)
        frame.needs = self.frame.needs
        with self.calls.inside(name):
            kernel = self.kernel._replace(function=callee, known={})
            results = FunctionLowering(frame, kernel, self.calls).lower(b.params)
        b.finish(b.assemble(results) if results else None)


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
