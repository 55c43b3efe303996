"""Addresses each shadow by its own extents and strides, so that the judge can reason about it.

    %shadow[%i of %n by %stride]        %shadow[%i of %shadow_n by %shadow_stride]

They are equal to its array's, so an address that does not plainly come from those stays as it is.
"""

import functools
from collections.abc import Mapping

from offload_compiler import ir
from offload_compiler.passes.rewrite import Rewriter

Axes = Mapping[ir.Value, ir.Value]
"""A shadow's extents and strides, by its array's."""


def use_own_layouts(kernel: ir.Kernel, shadows: Mapping[ir.Value, Axes]) -> ir.Kernel:
    return _Readdresser(shadows).kernel(kernel)


class _Readdresser(Rewriter):
    def __init__(self, shadows: Mapping[ir.Value, Axes]) -> None:
        super().__init__()
        self._shadows = shadows

    def op(self, op: ir.Op) -> None:
        if op.name not in ir.ACCESSES or (axes := self._shadows.get(op.args[0])) is None:
            super().op(op)
            return

        @functools.cache
        def own(value: ir.Value) -> ir.Value:
            source = value.source
            if source is None or not value.type.is_integer:
                return axes.get(value) or self.value(value)
            if source.name == "locate":
                args = address(source)
            elif source.name in ir.PURE:
                args = [*map(own, source.args)]
            else:
                return self.value(value)
            if args == self.all(source.args):
                return self.value(value)
            return self.builder.emit(source.name, args, [value.type], source.info)[0]

        def address(access: ir.Op) -> list[ir.Value]:
            at = ir.Address.of(access)
            layout = [*map(own, at.extents), *map(own, at.strides)]
            return [
                self.value(at.base),
                own(at.offset),
                *self.all(at.indices),
                *layout,
                *self.all(at.operands),
            ]

        types = [result.type for result in op.results]
        self.define(op.results, self.builder.emit(op.name, address(op), types, op.info))
