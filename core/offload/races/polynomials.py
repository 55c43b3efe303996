"""Polynomials with integer coefficients. A monomial is a sorted tuple of variables' numbers."""

from collections.abc import Container

Monomial = tuple[int, ...]
Polynomial = dict[Monomial, int]
"""It has no zero coefficient, and is never changed once it is made."""

ONE: Monomial = ()


def constant(number: int) -> Polynomial:
    return {ONE: number} if number else {}


def as_constant(p: Polynomial) -> int | None:
    return p.get(ONE, 0) if len(p) == (ONE in p) else None


def plus(p: Polynomial, q: Polynomial | int, factor: int = 1) -> Polynomial:
    """`p + factor * q`."""
    total = dict(p)
    for monomial, coefficient in ({ONE: q} if isinstance(q, int) else q).items():
        if value := total.get(monomial, 0) + factor * coefficient:
            total[monomial] = value
        else:
            total.pop(monomial, None)
    return total


def minus(p: Polynomial, q: Polynomial | int) -> Polynomial:
    return plus(p, q, -1)


def scaled(p: Polynomial, factor: int) -> Polynomial:
    return {monomial: factor * c for monomial, c in p.items()} if factor else {}


def times(p: Polynomial, q: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for monomial, coefficient in q.items():
        total = plus(total, {tuple(sorted(m + monomial)): c for m, c in p.items()}, coefficient)
    return total


def divided(p: Polynomial, factor: Monomial) -> tuple[Polynomial, Polynomial]:
    """The quotient and the remainder."""
    quotient, remainder = {}, {}
    for monomial, coefficient in p.items():
        rest = list(monomial)
        try:
            for variable in factor:
                rest.remove(variable)
        except ValueError:
            remainder[monomial] = coefficient
        else:
            quotient[tuple(rest)] = coefficient
    return quotient, remainder


def substituted(p: Polynomial, variable: int, value: Polynomial) -> Polynomial:
    if not any(variable in monomial for monomial in p):
        return p
    quotient, remainder = divided(p, (variable,))
    return plus(remainder, times(substituted(quotient, variable, value), value))


def value_of(p: Polynomial, values: dict[int, int]) -> int:
    """A variable that has no value is 0."""
    total = 0
    for monomial, coefficient in p.items():
        for variable in monomial:
            coefficient *= values.get(variable, 0)
        total += coefficient
    return total


def is_nonnegative(p: Polynomial, nonnegative: Container[int]) -> bool:
    """Whether that is plain to see."""
    return all(c > 0 and all(v in nonnegative for v in monomial) for monomial, c in p.items())
