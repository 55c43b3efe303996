"""Errors speak of the call that the user wrote, and never of the steps by which we carry it out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import AnyValue, View, describe

_CURE = "convert the arguments, or write it as a loop"


class Misuse(Refusal):
    """What is wrong with the user's call itself, whichever of our steps finds it."""


class WrittenCall(NamedTuple):
    """Of a function that the compiler knows."""

    name: str
    """Such as "numpy.sort"."""
    args: Sequence[AnyValue]
    kwargs: Mapping[str, AnyValue]
    caller: object
    """The Frame of the function that makes it."""

    @property
    def is_numpys(self) -> bool:
        return self.name.startswith("numpy.")

    def named_in(self, problem: str) -> str:
        """With the function's name ahead, unless that is there already."""
        is_named = f"{self.name.rpartition('.')[2]}(" in problem
        return problem if is_named else f"{spelling(self.name)}: {problem}"

    def unsupported(self) -> tuple[str, str]:
        """The problem and the cure, where one of our inner steps is refused."""
        given = [*map(_kind, self.args), *(f"{k}={_kind(v)}" for k, v in self.kwargs.items())]
        return f"{spelling(self.name)} does not take {' and '.join(given)} in a kernel", _CURE


def spelling(name: str) -> str:
    return f"{name.removeprefix('builtins.').replace('numpy.', 'np.')}()"


def _kind(value: AnyValue) -> str:
    if isinstance(value, View) and value.shape:
        return f"a {len(value.shape)}-D array of {value.dtype}"
    return describe(value)
