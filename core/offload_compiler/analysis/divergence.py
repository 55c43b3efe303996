"""How values and control flow differ across a set of work-items that run together.

A value's *stride* is 0 if it is the same for all, n if it rises by n from one to the next, and
VARYING otherwise. A block *gathers* if work-items can arrive at its end at different times: the
early ones wait there for the rest.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function

Stride = int | None
VARYING = None

_LARGEST_STRIDE = 1 << 40


class Divergence:
    def __init__(
        self, function: ir.Function, seed: Callable[["Divergence", ir.Op], Stride]
    ) -> None:
        """`seed` gives the stride of each operation's result; it may defer to `derive`."""
        self.gathering: set[ir.Block] = set()
        self.partial: set[ir.Jump] = set()
        """Jumps that may leave other work-items behind in their target."""
        self.waiting_at: dict[ir.Statement, tuple[ir.Block, ...]] = {}
        """For all but pure operations: the enclosing blocks at which others may wait."""
        self._seed = seed
        self._strides: dict[ir.Value, Stride] = dict.fromkeys(function.params, 0)
        self._waiting_in_loop: defaultdict[ir.Loop, set[ir.Block]] = defaultdict(set)
        jumps = [s for s in ir.walk(function.body.body) if isinstance(s, ir.Jump)]
        self._jump_counts = Counter(jump.target for jump in jumps)
        self._changed = True
        while self._changed:
            self._changed = False
            self._path: list[ir.Block | ir.Loop] = []
            self._waiting: set[ir.Block] = set()
            self._visit([function.body])

    def stride(self, value: ir.Value) -> Stride:
        return 0 if isinstance(value, ir.Const) else self._strides[value]

    def is_uniform(self, value: ir.Value) -> bool:
        return self.stride(value) == 0

    def derive(self, op: ir.Op) -> Stride:
        """The stride that follows from the arguments' strides."""
        if _is_per_work_item(op):
            return VARYING
        strides = [self.stride(arg) for arg in op.args]
        if ir.OPS[op.name].uniformity is ir.Uniformity.UNIFORM or all(s == 0 for s in strides):
            return 0
        is_index = all(v.type.is_integer and v.type.bits == 64 for v in (op.result, op.args[-1]))
        if not is_index or VARYING in strides:
            return VARYING
        stride = linear_stride(op, [stride or 0 for stride in strides])
        return stride if stride is not None and abs(stride) < _LARGEST_STRIDE else VARYING

    def ends_together(self, loop: ir.For) -> bool:
        return self.is_uniform(loop.start) and self.is_uniform(loop.stop)

    def loses_lanes(self, statement: ir.Statement) -> bool:
        """Whether some may jump out of it, and leave others behind."""
        inside = set(ir.walk([statement]))
        return any(jump in inside and jump.target not in inside for jump in self.partial)

    def _visit(self, statements: Sequence[ir.Statement]) -> None:
        for statement in statements:
            if isinstance(statement, ir.Op):
                if statement.name not in ir.PURE:
                    self._note_waiting(statement)
                for result in statement.results:
                    self._strides[result] = self._seed(self, statement)
            elif isinstance(statement, ir.Jump):
                self._visit_jump(statement)
            elif isinstance(statement, ir.Block):
                self._path.append(statement)
                self._visit(statement.body)
                self._path.pop()
                self._waiting.discard(statement)
                self._note_waiting(statement)
            else:
                self._visit_loop(statement)

    def _visit_loop(self, loop: ir.Loop) -> None:
        for param, init in zip(loop.params, loop.inits, strict=True):
            self._join(param, self.stride(init))
        if isinstance(loop, ir.For):
            self._join(loop.counter, self.stride(loop.start))
            self._join(loop.done, 0 if self.ends_together(loop) else VARYING)
        self._waiting |= self._waiting_in_loop[loop]
        self._note_waiting(loop)
        self._path.append(loop)
        self._visit(loop.body)
        self._path.pop()
        if loop.nexts is not None:
            for param, following in zip(loop.params, loop.nexts, strict=True):
                self._changed |= self._join(param, self.stride(following))
            self._changed |= not self._waiting <= self._waiting_in_loop[loop]
            self._waiting_in_loop[loop] |= self._waiting

    def _visit_jump(self, jump: ir.Jump) -> None:
        target = jump.target
        crossed = self._path[self._path.index(target) + 1 :]
        passes_others = any(construct in self._waiting for construct in crossed)
        if self.splits(jump) or (passes_others and not _takes_all_along(jump)):
            self._changed |= target not in self.gathering
            self.gathering.add(target)
            self.partial.add(jump)
            self._waiting.add(target)
        self._note_waiting(jump)
        # Work-items that arrive apart may bring different values of one uniform variable.
        arrives_once = self._jump_counts[target] == 1 and not any(
            isinstance(construct, ir.Loop) for construct in crossed
        )
        is_mixed = target in self.gathering and not arrives_once
        for result, arg in zip(target.results, jump.args, strict=True):
            self._join(result, VARYING if is_mixed else self.stride(arg))

    def splits(self, jump: ir.Jump) -> bool:
        """Whether only some of the work-items may take it."""
        return jump.when is not None and not self.is_uniform(jump.when)

    def _note_waiting(self, statement: ir.Statement) -> None:
        path = self._path if self._waiting else ()
        self.waiting_at[statement] = tuple(
            block for block in path if isinstance(block, ir.Block) and block in self._waiting
        )

    def _join(self, value: ir.Value, stride: Stride) -> bool:
        old = self._strides.setdefault(value, stride)
        if old not in (stride, VARYING):
            self._strides[value] = VARYING
            return True
        return False


def _takes_all_along(jump: ir.Jump) -> bool:
    return bool(jump.when and jump.when.source and jump.when.source.name == "in_any_round")


def _is_per_work_item(op: ir.Op) -> bool:
    uniformity = ir.OPS[op.name].uniformity
    if op.name == "call":
        return _has_per_work_item(op.callee)
    if uniformity is ir.Uniformity.STORED:
        return not op.slot.is_uniform
    is_private = op.name == "load" and op.args[0].type is ir.types.PRIVATE
    return is_private or uniformity is ir.Uniformity.VARIES


@per_function
def _has_per_work_item(function: ir.Function) -> bool:
    return any(map(_is_per_work_item, ir.operations([function.body])))


def linear_stride(op: ir.Op, strides: list[int]) -> Stride:
    constants = [arg.value if isinstance(arg, ir.Const) else None for arg in op.args]
    match op.name, strides, constants:
        case "cast", [stride], _:
            return stride
        case "neg", [stride], _:
            return -stride
        case "add", [left, right], _:
            return left + right
        case "sub", [left, right], _:
            return left - right
        case ("mul", [stride, 0], [_, int(factor)]) | ("mul", [0, stride], [int(factor), _]):
            return stride * factor
        case "shl", [stride, 0], [_, int(count)]:
            return stride << count % 64
        case "select", [0, first, second], _ if first == second:
            return first
    return VARYING


@per_function
def across_group(function: ir.Function) -> Divergence:
    """Which values are the same for a whole group."""

    def seed(divergence: Divergence, op: ir.Op) -> Stride:
        differs = op.name in ir.POSITIONS or ir.OPS[op.name].effect is ir.Effect.EXCHANGE
        return VARYING if differs else divergence.derive(op)

    return Divergence(function, seed)
