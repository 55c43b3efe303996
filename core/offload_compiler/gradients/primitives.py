"""The steps that a tape records, and how a function's rule is declared.

    MULTIPLY = Rule(
        np.multiply,
        vjp=lambda g, wanted, result, x, y: (
            g * np.conj(y) if wanted[0] else None,
            g * np.conj(x) if wanted[1] else None,
        ),
        needs=lambda wanted: [1] * wanted[0] + [0] * wanted[1],
    )

Only positional operands that are numbers or arrays have derivatives, so a function of a sequence
takes its items one by one. Arrays in keywords, tuples and lists are saved, and must be passive.
"""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, Self

RESULT = -1
"""Stands for the result, among the positions that a rule needs."""

NOTES: ContextVar[list[Any] | None] = ContextVar("notes", default=None)
"""What rules leave for those that follow them in one backward sweep."""

Wanted = tuple[bool, ...]
"""For each positional operand, whether it is active."""


class Site(Protocol):
    """The place in the user's program that a step comes from."""

    def error(self, cause: str, cure: str) -> Exception: ...


class NoRule(Exception):
    """Raised by a rule that cannot do this call. The tape adds the user's line."""

    def __init__(self, cause: str, cure: str, even_for_zero: bool = False) -> None:
        super().__init__(cause, cure)
        self.cause, self.cure = cause, cure
        self.even_for_zero = even_for_zero
        """Whether a cotangent of zero may hide a term, and so is refused too."""


class Record:
    """All of it is in its slots, so a long run can pack it with the steps that hold it."""

    __slots__: tuple[str, ...] = ()

    def fields(self) -> Sequence[Any]:
        return [getattr(self, name) for name in self.__slots__]

    @classmethod
    def of_fields(cls, fields: list[Any]) -> Self:
        record = object.__new__(cls)
        for name, field in zip(cls.__slots__, fields, strict=True):
            setattr(record, name, field)
        return record


class Scattered(NamedTuple):
    """A cotangent that is zero but for `values` at `key`. Repeated indices add up."""

    key: Any
    values: Any


class Rule:
    """A function that changes no operand, and gives a number, an array or a tuple of them.

    `vjp(g, wanted, result, *args, **kwargs)` gives a cotangent for each positional operand: None
    for zero, and it may stop after the last one that is wanted. For a tuple of results `g` is a
    tuple, with None for zero. The tape sums over broadcast axes, broadcasts what is smaller, casts,
    and takes the real part for a real operand. With no `vjp` the results are passive, and the call
    is recorded only so that it can be replayed rather than kept: `np.zeros`, `x > 0`.

    `jvp(tangents, result, *args, **kwargs)` gives the result's tangent, or a tuple of them. A
    passive operand's tangent is None. With no `jvp`, the `vjp` is transposed.

    Neither changes what it is given, and both may return it, or a view of it.

    `needs(wanted)` names the positions whose elements `vjp` reads, and RESULT; by default all.
    Any other array comes as a stand-in of nans, with its shape, dtype and device. Numbers, and
    arrays in keywords, tuples and lists, are always there.

    `replays` is false for a function that may not run twice. A result that is a view of an
    operand needs no rule, and none is called.
    """

    __slots__ = ("_needed", "_needs", "jvp", "replays", "run", "vjp")

    def __init__(
        self,
        run: Callable[..., Any],
        vjp: Callable[..., Any] | None = None,
        jvp: Callable[..., Any] | None = None,
        needs: Callable[[Wanted], Iterable[int]] | Iterable[int] | None = None,
        *,
        replays: bool = True,
    ) -> None:
        self.run, self.vjp, self.jvp, self.replays = run, vjp, jvp, replays
        self._needs = needs if needs is None or callable(needs) else tuple(needs)
        self._needed: dict[Wanted, tuple[Wanted, frozenset[int]]] = {}

    def needed(self, wanted: Wanted) -> tuple[Wanted, frozenset[int]]:
        """One `wanted` for all equal ones, since records hold it; and what `vjp` reads."""
        if (known := self._needed.get(wanted)) is None:
            if self._needs is None:
                positions: Iterable[int] = range(RESULT, len(wanted))
            else:
                positions = self._needs(wanted) if callable(self._needs) else self._needs
            known = self._needed[wanted] = wanted, frozenset(positions if any(wanted) else ())
        return known

    def __repr__(self) -> str:
        return f"<Rule of {getattr(self.run, '__name__', self.run)}>"
