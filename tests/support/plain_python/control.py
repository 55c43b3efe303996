"""`try` with what it catches, and calls of recursive functions."""

from typing import NamedTuple

from plain_python.expressions import WIDTH, Expression, Row

HELPERS = """\
class Failure(ValueError):
    pass
class Disaster(Failure):
    pass
def unknown(number):
    return int(TABLE[number % 3, number % 4])
def fussy(number):
    if unknown(number) == 1:
        raise Failure(number)
    return LOOKUP[unknown(number)]"""
_CLAUSES = (
    *("IndexError", "KeyError", "LookupError", "ZeroDivisionError", "AssertionError"),
    *("ValueError", "Failure", "Disaster", "(Disaster, IndexError)"),
)
"""None takes an OverflowError, which a kernel raises where NumPy only warns."""
_ALL = "(LookupError, ZeroDivisionError, AssertionError, ValueError)"


class Recursive(NamedTuple):
    """A function. Its first parameter says how many more calls deep it may go."""

    name: str
    parameters: list
    result: object


class Control:
    """A part of Body."""

    is_guarded = False
    """Whether a handler is likely to be around."""
    is_final = False
    """Whether this is a `finally` block."""

    def attempt(self):
        was_guarded, has_handlers = self.is_guarded, self.chance(0.85)
        self.is_guarded |= has_handlers
        self.block("try:", is_together=False, last=self._risk() if self.is_guarded else ())
        self.is_guarded = was_guarded
        if has_handlers:
            clauses = self.module.random.sample(_CLAUSES, self.pick([0, 1, 2]))
            is_whole = not clauses or self.chance(0.6 if was_guarded else 0.97)
            for clause in clauses + [_ALL] * is_whole:
                again = [f"if {self.condition(0)}:", "    raise"] * (
                    was_guarded and self.chance(0.4)
                )
                self.block(f"except {clause}:", is_together=False, first=self._mark(), last=again)
            if self.chance(0.3):
                self.block("else:", is_together=False)
        if not has_handlers or self.chance(0.3):
            was_final, self.is_final = self.is_final, True
            self.block("finally:", is_together=False, first=self._mark())
            self.is_final = was_final

    def _mark(self):
        """Shows that it ran."""
        if "i" in self.variables:
            return [f"seen[i] = (seen[i] * 7 + {self.pick(range(1, 7))}) % 1009"]
        return [f"{name} = ({name} + 1) % 1009" for name in self._assignable(int)[:1]]

    def _assignable(self, kind):
        return [name for name in self.named(lambda other: other is kind) if name.startswith("v")]

    def risk(self):
        self.emit(*self._risk())

    def _risk(self):
        number, name = f"unknown({self.of_type(int, 0)})", self.pick([*self._assignable(int), "_"])
        values = [f"100 // {number}", f"WEIGHTS[{number} * 2]", f"fussy({self.of_type(int, 0)})"]
        values += [
            f"int(1 / {number} * 9)",
            f"int(math.sqrt({number} - 1))",
            f"[1, 2].index({number})",
        ]
        values += [f"int(TABLE[{number} - 5].sum())", f"min(k for k in range({number}))"]
        forms = [[f"{name} = {value}"] for value in values]
        forms += [[f"{name}, _ = 5, {self.pick(values)}"], [f"assert {number} > 1"]]
        for kind in (
            "Failure",
            "Disaster(3)",
            "KeyError(n)" if "n" in self.variables else "KeyError",
        ):
            forms += [[f"if {self.condition(0)}:", f"    raise {kind}"]]
        for row in self.named(lambda kind: isinstance(kind, Row))[-1:]:
            forms += [[f"{name} = {row}[{number} * 2 - {WIDTH + 1}] = 9"]] * 2
        return self.pick(forms)

    def recur(self):
        def is_at_hand(kind):
            return not isinstance(kind, Row) or kind.is_private or kind in self.variables.values()

        callee = self.pick(self.module.recursive)
        if not all(map(is_at_hand, callee.parameters)):
            return self.assign()
        depth = "left - 1" if "left" in self.variables else f"{self.of_type(int, 0)} % 4"
        given = [
            self.pick(self.named(lambda other: other == "growing") or ["[1]"])
            if kind == "growing"
            else self.of_type(kind, self.pick([0, 1]))
            for kind in callee.parameters
        ]
        call = f"{callee.name}({', '.join([depth, *given])})"
        if isinstance(callee.result, Row):
            self.report(Expression(f"{call}[{self.index()}]", callee.result.dtype))
        elif (names := self._assignable(callee.result)) and self.chance(0.5):
            self.emit(f"{self.pick(names)} = {call}")
        else:
            self.report(Expression(call, callee.result))
        return None
