"""Make one conditional jump of a branch that does nothing but leave, as `if done: return x` does.

block2:                              %2: bool = not %1
  leave block2() if %1               leave block1(%x) if %2
  leave block1(%x)
"""

from offload_compiler import ir
from offload_compiler.passes.rewrite import Rewriter

_MOST_SPECULATED = 2
"""The cost of what is computed for the jump, which then runs whether or not it is taken."""


def thread_jumps(kernel: ir.Kernel) -> ir.Kernel:
    blocks = (s for s in ir.walk(kernel.function.body.body) if isinstance(s, ir.Block))
    return _Threader().kernel(kernel) if any(map(_only_leaves, blocks)) else kernel


def _only_leaves(block: ir.Block) -> tuple[ir.Jump, ir.Jump] | None:
    """The jump that skips the branch, and the one that the branch ends with."""
    match [s for s in block.body if not (isinstance(s, ir.Op) and s.name in ir.PURE)]:
        case [ir.Jump() as skip, ir.Jump(when=None) as leave] if skip.target is block:
            branch = ir.operations(block.body[block.body.index(skip) :])
            is_brief = sum(ir.OPS[op.name].cost for op in branch) <= _MOST_SPECULATED
            return (skip, leave) if is_brief and leave.target is not block else None
    return None


class _Threader(Rewriter):
    def block(self, block: ir.Block) -> None:
        if (jumps := _only_leaves(block)) is None:
            super().block(block)
            return
        (skip, leave), builder = jumps, self.builder
        assert skip.when is not None
        self.statements([statement for statement in block.body if statement not in jumps])
        is_taken = builder.op("not", self.value(skip.when))
        builder.jump(self.blocks[leave.target], self.all(leave.args), is_taken)
        self.define(block.results, self.all(skip.args))
