"""Forward-mode differentiation of a whole kernel, whose arrays come with arrays of tangents.

What has no derivative gives a tangent of zero. `obstacles.py` tells which arrays that reaches.
"""

from collections.abc import Mapping

from offload_compiler import ir
from offload_compiler.analysis.activity import active_values
from offload_compiler.gradients.adjoint.extremes import has_won, is_extreme
from offload_compiler.gradients.adjoint.partials import has_rule, is_first_extreme
from offload_compiler.gradients.adjoint.sealing import Library
from offload_compiler.gradients.adjoint.tree import zero
from offload_compiler.passes.differentiate import Differentiator
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.singular_tangents import SingularTangents


def with_tangents(
    kernel: ir.Kernel, tangents: Mapping[ir.Value, ir.Value], library: Library, *, is_nested: bool
) -> ir.Kernel:
    """`tangents`: some of its parameters, by others."""
    calling = library.unseal(kernel)
    active = active_values(calling.function, tangents, library.rules.is_constant)
    singular = SingularTangents(
        calling.function, active, library.rules, is_whole=False, is_nested=is_nested
    )
    rewriter = _Tangents(calling.function, active, library, singular, tangents)
    return library.seal(rewriter.kernel(calling))


class _Tangents(Differentiator):
    def __init__(
        self,
        function: ir.Function,
        active: set[ir.Value],
        library: Library,
        singular: SingularTangents,
        given: Mapping[ir.Value, ir.Value],
    ) -> None:
        super().__init__(function, active, library.rules, singular)
        self._tangents.update(given)

    def op(self, op: ir.Op) -> None:
        is_fed = not self._active.isdisjoint(op.args)
        if not is_fed or has_rule(op) or op.name in ("load", "store", "call"):
            super().op(op)
            return
        Rewriter.op(self, op)
        self._tangents.update((result, zero(result.type)) for result in op.results)
        if op.name == "atomic" and op.element.is_float and op.access.atomic == "add":
            self._access_shadow(op)
        elif is_extreme(op) and op.args[0] in self._active:
            builder, (*address, value) = self.builder, self.all(op.args)
            with builder.block() as done:
                builder.jump(done, when=builder.op("not", has_won(builder, address, value, op)))
                args = [self._tangent(op.args[0]), *address[1:], self._tangent(op.args[-1])]
                builder.emit("store", args, [], op.access._replace(atomic="", hint=""))
                builder.jump(done)

    def _result_tangent(self, op: ir.Op) -> ir.Value:
        if op.name not in ("group_min", "group_max"):
            return super()._result_tangent(op)
        builder, (value,) = self.builder, op.args
        is_first = is_first_extreme(builder, self.value(value), self.value(op.result), op.site)
        own = builder.op("select", is_first, self._tangent(value), zero(value.type))
        return builder.emit("group_sum", [own], [own.type], op.site)[0]
