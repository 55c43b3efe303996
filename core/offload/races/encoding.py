"""Two work-items' terms as constraints on integers. What is not linear becomes a variable."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from offload.races import polynomials as poly
from offload.races.evaluation import Launch, Points
from offload.races.footprint import GROUP, LOCAL, Footprint, bit_of
from offload.races.polynomials import Polynomial
from offload.races.solver import (
    FALSE,
    TRUE,
    Formula,
    Variables,
    all_of,
    any_of,
    below,
    nonnegative,
    zero,
)

_MOST_RUNS_OF_BITS = 3
_TRUTHS = ("lt", "eq", "not", "both", "either")


class Family(NamedTuple):
    """Launches whose written arrays overlap neither themselves nor others, but for `aliases`."""

    rank: int
    group: tuple[int, ...] | None
    """Zeros stand for any size."""
    extents: frozenset[int]
    """The words that are arrays' extents."""
    aliases: Mapping[int, int]
    """For each word of an array that is given twice: the same word of the first."""
    signs: Mapping[int, int]
    """Of some integer words: -1, 0 or 1."""


class System:
    """What holds of two work-items. They agree on all that varies only with the bits `agreed`."""

    def __init__(self, footprint: Footprint, launches: Family | Launch, agreed: int) -> None:
        self.footprint, self.launches, self.agreed = footprint, launches, agreed
        self.uniform = Points(launches) if isinstance(launches, Launch) else None
        self.group = launches.grid.group if isinstance(launches, Launch) else launches.group
        self.variables = Variables()
        self.facts: list[Formula] = []
        self.named: dict[Hashable, Polynomial] = {}
        self.terms: dict[int, int] = {}
        """For the variables that stand for terms."""

    def variable(self, key: Hashable, side: int, least: int | None = None) -> Polynomial:
        if (key, side) not in self.named:
            number = self.variables.new(side)
            self.named[key, side] = {(number,): 1}
            if least is not None:
                self.variables.nonnegative.add(number)
                self.facts.append(nonnegative(poly.minus({(number,): 1}, least)))
        return self.named[key, side]

    def is_nonnegative(self, p: Polynomial) -> bool:
        return poly.is_nonnegative(p, self.variables.nonnegative)

    def size(self, axis: int) -> Polynomial:
        if isinstance(self.launches, Launch):
            return poly.constant(self.launches.grid.shape[axis])
        return self.variable(("size", axis), 0, least=1)

    def group_size(self, axis: int) -> Polynomial:
        fixed = self.group[axis] if self.group else 1
        return poly.constant(fixed) if fixed else self.variable(("group size", axis), 0, least=1)

    def word(self, position: int) -> Polynomial:
        family = self.launches
        assert isinstance(family, Family)
        position = family.aliases.get(position, position)
        if (sign := family.signs.get(position)) is None:
            return self.variable(("word", position), 0, 0 if position in family.extents else None)
        return poly.scaled(self.variable(("word", position), 0, least=1), sign)


class WorkItem:
    def __init__(self, system: System, side: int) -> None:
        self._system, self._side, self._terms = system, side, system.footprint.terms
        self._values: dict[int, Polynomial] = {}

    def _side_of(self, varies: int) -> int:
        return self._side if varies & ~self._system.agreed else 0

    def position(self, name: str, axis: int, varies: int) -> Polynomial:
        """A `local_id` or a `group_id`."""
        system, side = self._system, self._side_of(varies)
        is_new, size = ((name, axis), side) not in system.named, system.group_size(axis)
        if name == "local_id" and size == poly.constant(1):
            return {}
        found = system.variable((name, axis), side, least=0)
        if is_new and name == "local_id":
            system.facts.append(below(found, size))
        elif is_new:
            system.facts.append(below(poly.times(found, size), system.size(axis)))
        return found

    def round(self, loop: int) -> Polynomial:
        return self._system.variable(("round", loop), self._side_of(bit_of(loop)), least=0)

    def within_bounds(self, term: int) -> Formula:
        """The indices of an access with this offset."""
        name, _, args = self._terms[term]
        if name == "index":
            index = self.value(term)
            return all_of(nonnegative(index), below(index, self.value(args[1])))
        return all_of(*map(self.within_bounds, args)) if name in ("add", "mul") else TRUE

    def _constant(self, term: int) -> int | None:
        system = self._system
        if system.uniform is None or system.footprint.varies[term]:
            return None
        value, is_known = system.uniform[term]
        return int(value) if is_known else None

    def truth(self, term: int, holds: bool = True) -> Formula:
        name, info, args = self._terms[term]
        if (number := info if name == "const" else self._constant(term)) is not None:
            return TRUE if bool(number) == holds else FALSE
        if name == "not":
            return self.truth(args[0], not holds)
        if name in ("both", "either"):
            join = all_of if (name == "both") == holds else any_of
            return join(*(self.truth(arg, holds) for arg in args))
        if name == "select":
            return self._choice(args[0], *(self.truth(arg, holds) for arg in args[1:]))
        if name == "reached":
            return TRUE
        if name not in ("lt", "eq"):
            return zero(poly.minus(self.value(term), int(holds)))
        left, right = map(self.value, args)
        if name == "eq" and not holds and all(map(self._is_a_bit, args)):
            return zero(poly.minus(poly.plus(left, right), 1))  # an equation tells parities apart
        if name == "eq":
            differ = any_of(self._below(left, right), self._below(right, left))
            return zero(poly.minus(left, right)) if holds else differ
        return self._below(left, right) if holds else self._below(right, poly.plus(left, 1))

    def _is_a_bit(self, term: int) -> bool:
        name, info, args = self._terms[term]
        if name in ("mod", "and"):
            return self._terms[args[1]][:2] == ("const", 2 if name == "mod" else 1)
        return name == "const" and info in (0, 1)

    def _below(self, lesser: Polynomial, greater: Polynomial) -> Formula:
        if self._system.is_nonnegative(poly.minus(lesser, greater)):
            return FALSE
        is_plain = self._system.is_nonnegative(poly.minus(poly.minus(greater, lesser), 1))
        return TRUE if is_plain else below(lesser, greater)

    def _choice(self, condition: int, first: Formula, second: Formula) -> Formula:
        holds, fails = self.truth(condition), self.truth(condition, False)
        return any_of(all_of(holds, first), all_of(fails, second))

    def value(self, term: int) -> Polynomial:
        if term not in self._values:
            number = self._constant(term)
            self._values[term] = self._encode(term) if number is None else poly.constant(number)
        return self._values[term]

    def _encode(self, term: int) -> Polynomial:
        system, (name, info, args) = self._system, self._terms[term]
        match name:
            case "const" if isinstance(info, int):
                return poly.constant(info)
            case "word" if system.uniform is None:
                return system.word(info)
            case "global_size":
                return system.size(info)
            case "group_size":
                return system.group_size(info)
            case "local_id" | "group_id":
                return self.position(name, info, system.footprint.varies[term])
            case "global_id":
                return self.global_id(info)
            case "round":
                return self.round(info)
            case "select":
                holds, fails = self.truth(args[0]), self.truth(args[0], False)
                if TRUE in (holds, fails):
                    return self.value(args[1 if holds == TRUE else 2])
                return self._chosen(term, holds, self.value(args[1]), fails, self.value(args[2]))
            case _ if name in _TRUTHS:
                one = poly.constant(1)
                return self._chosen(term, self.truth(term), one, self.truth(term, False), {})
            case "const" | "word" | "float" | "load" | "group" | "mix" | "unknown":
                return self._opaque(term)
            case "carried" | "after" | "reached":
                return self._opaque(term)
        return self._arithmetic(term, [self.value(arg) for arg in args])

    def global_id(self, axis: int) -> Polynomial:
        group, local = (
            self.position("group_id", axis, GROUP),
            self.position("local_id", axis, LOCAL),
        )
        return poly.plus(poly.times(group, self._system.group_size(axis)), local)

    def _opaque(self, term: int, least: int | None = None, role: Hashable = "") -> Polynomial:
        system = self._system
        found = system.variable((term, role), self._side_of(system.footprint.varies[term]), least)
        system.terms[next(iter(found))[0]] = term
        return found

    def _chosen(
        self, term: int, holds: Formula, first: Polynomial, fails: Formula, second: Polynomial
    ) -> Polynomial:
        if holds == TRUE or fails == FALSE or first == second:
            return first
        if fails == TRUE or holds == FALSE:
            return second
        are_nonnegative = all(map(self._system.is_nonnegative, (first, second)))
        result = self._opaque(term, 0 if are_nonnegative else None)
        is_first, is_second = zero(poly.minus(result, first)), zero(poly.minus(result, second))
        self._system.facts.append(any_of(all_of(holds, is_first), all_of(fails, is_second)))
        return result

    def _arithmetic(self, term: int, operands: Sequence[Polynomial]) -> Polynomial:
        name, info, _ = self._terms[term]
        left, right = operands[0], operands[-1]
        match name:
            case "add" | "sub":
                return poly.plus(left, right, 1 if name == "add" else -1)
            case "mul":
                return poly.times(left, right)
            case "index":
                is_negative = self._below(left, {}) if info else FALSE
                wrapped = poly.plus(left, right)
                return self._chosen(term, is_negative, wrapped, nonnegative(left), left)
            case "min" | "max":
                is_less, is_not = self._below(left, right), self._below(right, poly.plus(left, 1))
                first, second = (left, right) if name == "min" else (right, left)
                result = self._chosen(term, is_less, first, is_not, second)
                beyond = (poly.minus(operand, result) for operand in operands)
                sign = 1 if name == "min" else -1
                self._system.facts += [nonnegative(poly.scaled(p, sign)) for p in beyond]
                return result
            case "floordiv" | "mod":
                return self._divided(term, left, right)[name == "mod"]
            case "wrap":
                half, span = info[1] << info[0] - 1, poly.constant(1 << info[0])
                return poly.minus(self._divided(term, poly.plus(left, half), span)[1], half)
            case "shl" | "shr":
                count = poly.as_constant(right)
                power = self._power(term) if count is None else poly.constant(1 << count % 64)
                is_left = name == "shl"
                return poly.times(left, power) if is_left else self._divided(term, left, power)[0]
        common = self._common_bits(term, left, right)
        if name == "and":
            return common
        return poly.plus(poly.plus(left, right), common, -1 if name == "or" else -2)

    def _power(self, shift: int) -> Polynomial:
        return self._opaque(self._terms[shift].args[1], least=1, role="power")

    def _divided(
        self, term: int, dividend: Polynomial, divisor: Polynomial
    ) -> tuple[Polynomial, Polynomial]:
        """The quotient and the remainder, which `//` and `%` of the same operands share."""
        system, number, whole = self._system, *map(poly.as_constant, (divisor, dividend))
        if number == 0 or (number is not None and whole is not None):
            quotient, rest = divmod(whole or 0, number) if number else (0, 0)
            return poly.constant(quotient), poly.constant(rest)
        if number is not None and not any(c % number for c in dividend.values()):
            return {monomial: c // number for monomial, c in dividend.items()}, {}
        side = self._side_of(system.footprint.varies[term])
        key = frozenset(dividend.items()), frozenset(divisor.items())
        is_new = (("rest", key), side) not in system.named
        are_plain = system.is_nonnegative(dividend) and system.is_nonnegative(divisor)
        times = system.variable(("quotient", key), side, 0 if are_plain else None)
        left = system.variable(("rest", key), side, 0 if are_plain or (number or 0) > 0 else None)
        if is_new:
            system.terms.update({next(iter(p))[0]: term for p in (times, left)})
            is_short = all_of(nonnegative(left), below(left, divisor))
            is_long = all_of(below(left, poly.constant(1)), below(divisor, left))
            system.facts += [
                zero(poly.minus(dividend, poly.plus(poly.times(times, divisor), left))),
                any_of(is_short, zero(divisor), all_of(self._below(divisor, {}), is_long)),
            ]
        return times, left

    def _common_bits(self, term: int, left: Polynomial, right: Polynomial) -> Polynomial:
        """`left & right`."""
        if poly.as_constant(left) is not None:
            left, right = right, left
        if (mask := poly.as_constant(right)) is not None:
            edges = [n for n in range(64) if (mask ^ mask << 1) >> n & 1]
            if len(edges) <= 2 * _MOST_RUNS_OF_BITS:
                total = left if mask < 0 else {}
                for count, edge in enumerate(edges):
                    low = self._divided(term, left, poly.constant(1 << edge))[1]
                    total = poly.plus(total, low, 1 if count % 2 else -1)
                return total
        limits = [p for p in (left, right) if self._system.is_nonnegative(p)]
        common = self._opaque(term, 0 if limits else None)
        self._system.facts += [nonnegative(poly.minus(limit, common)) for limit in limits]
        for high, low in ((left, right), (right, left)):  # as in `i << 8 | j`
            if (unit := (step := math.gcd(*high.values())) & -step) > 1:
                is_outside = any_of(self._below(low, {}), below(poly.constant(unit - 1), low))
                self._system.facts.append(any_of(zero(common), is_outside))
        return common
