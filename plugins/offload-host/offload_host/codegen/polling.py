"""Lets a long launch be stopped: loops count down, and now and then ask whether to go on."""

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import index
from offload_compiler.passes.ranges import Ranges
from offload_host import abi
from offload_host.codegen.workspace import Workspace

ROUNDS_UNKNOWN = 64
"""What a loop is taken to run, if only its lanes know."""
_PERIOD = 1 << 20
_FEW, _BOUNDED = 256, 1 << 32


def spend(workspace: Workspace, rounds: Operand | int) -> None:
    b, left = workspace.b, workspace.rounds_left
    b.set(left, remaining := b.binary("sub", b.get(left), rounds))
    with b.when(b.compare("slt", remaining, 0), rarely=True):
        b.set(left, _PERIOD)
        poll, job = (
            b.load(llvm.POINTER, b.offset(workspace.fault, word * abi.WORD))
            for word in (abi.POLL_WORD, abi.JOB_WORD)
        )
        with b.when(b.compare("ne", b.call(poll, llvm.I64, [job]), index(0))):
            workspace.leave(abi.INTERRUPTED)


def start_counting(workspace: Workspace) -> None:
    workspace.b.set(workspace.rounds_left, _PERIOD)


def most_rounds(loop: ir.Loop, ranges: Ranges) -> int | None:
    """Of an innermost loop that ends within seconds, and so need not count each round."""
    if any(isinstance(statement, ir.Loop) for statement in ir.walk(loop.body)):
        return None
    spans = []
    for param, following in zip(loop.params, loop.nexts or (), strict=False):
        match following.source:
            case ir.Op(name="add" | "sub", args=[first, ir.Const(value=int(step))]) if step:
                low, high = ranges[param]
                may_wrap = (low, high) == (param.type.min, param.type.max)
                if first is param and not may_wrap:
                    spans.append((high - low) // abs(step))
                if first is param and _is_index(param, loop):
                    spans.append(_BOUNDED)  # it runs along an array
    most = min(spans, default=None)
    return most if most is not None and most <= _BOUNDED else None


def is_brief(rounds: int) -> bool:
    return rounds <= _FEW


def _is_index(value: ir.Value, loop: ir.Loop) -> bool:
    accesses = (op for op in ir.operations(loop.body) if op.name in ir.ACCESSES)
    return any(ir.Address.of(op).indices[n] is value for op in accesses for n in op.info.proven)
