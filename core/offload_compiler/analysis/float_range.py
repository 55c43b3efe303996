"""Which floats may be wrong because a `math` function has left the range of float32.

Python computes `math.exp(x[i])`, and what is made of it, in float64.
"""

import enum
from collections import defaultdict

from offload_compiler import ir
from offload_compiler.analysis.uses import users_of


class Harm(enum.Flag):
    NONE = 0
    HUGE = enum.auto()
    """It may be infinite, where Python's number is only too great for the type."""
    TINY = enum.auto()
    """It may be zero, where Python's is only too small."""
    WRONG = enum.auto()
    """It may be infinite or nan, where the type could hold Python's number."""
    MODEST = enum.auto()
    """Python's number may then be far from great, as a logarithm is."""


_CHOICES = ("select", "min", "max", "abs")


class FloatRange:
    def __init__(self, function: ir.Function) -> None:
        self.harm: defaultdict[ir.Value, Harm] = defaultdict(lambda: Harm.NONE)
        self.sites: dict[ir.Value, int] = {}
        """For each value with some harm, a call that it comes from."""
        self._users, self._numpys = users_of(function), set[ir.Value]()
        self._find_numpys(function)
        self._pending: list[ir.Value] = []
        for op in ir.operations([function.body]):
            if op.name == "narrow_math":
                for harm, may_happen in zip((Harm.HUGE, Harm.TINY), op.args[2:], strict=True):
                    if isinstance(may_happen, ir.Const) and may_happen.value:
                        self._add(op.args[0], harm, op.number)
        for value in self._pending:
            for user in self._users[value]:
                for source, target in ir.transfers(user):
                    if source is value:
                        self._add(target, self.harm[value], self.sites[value])
                if isinstance(user, ir.Op) and computes_a_float(user):
                    self._add(user.result, self._of_result(user), self.sites[value])

    def _add(self, value: ir.Value, harm: Harm, site: int) -> None:
        if harm not in self.harm[value]:
            self.harm[value] |= harm
            self.sites.setdefault(value, site)
            self._pending.append(value)

    def _find_numpys(self, function: ir.Function) -> None:
        """The numbers that are narrow in Python too."""
        loaded = (op.results for op in ir.operations([function.body]) if op.name in ir.ACCESSES)
        pending = [*function.params, *(value for results in loaded for value in results)]
        for value in pending:
            if value.type.is_float and value.type.bits < 64 and value not in self._numpys:
                self._numpys.add(value)
                for user in self._users[value]:
                    pending += [to for source, to in ir.transfers(user) if source is value]
                    if isinstance(user, ir.Op) and user.name in ir.PURE and not user.exact:
                        pending.append(user.result)

    def _of_result(self, op: ir.Op) -> Harm:
        harm = Harm.NONE
        for arg in op.args:
            harm |= self.harm[arg]
        is_narrowed = op.name == "cast" and op.result.type.bits < op.args[0].type.bits
        if op.name in _CHOICES or is_narrowed:
            return harm
        is_numpys = any(arg in self._numpys and not self.harm[arg] for arg in op.args)
        if is_numpys and not is_a_function(op) and Harm.WRONG not in harm:
            return Harm.NONE  # NumPy rounds Python's number to the same
        if op.name == "add":
            has_floor = any(isinstance(arg, ir.Const) and arg.value for arg in op.args)
            return harm & ~Harm.TINY if has_floor else harm
        if op.name == "sub":
            harm &= ~Harm.TINY
        elif op.name == "div" and self.harm[op.args[1]] is Harm.HUGE:
            harm = self.harm[op.args[0]] | Harm.TINY
        elif op.name == "call" or (op.name == "div" and Harm.TINY in self.harm[op.args[1]]):
            harm |= Harm.HUGE
        if Harm.HUGE in harm and is_a_function(op):
            harm |= Harm.MODEST
        return harm | Harm.WRONG if Harm.HUGE in harm else harm


def is_a_function(op: ir.Op) -> bool:
    return op.name in ("call", "sqrt")


def computes_a_float(op: ir.Op) -> bool:
    is_arithmetic = op.name in ir.PURE or op.name == "call"
    return is_arithmetic and len(op.results) == 1 and op.result.type.is_float
