"""From a call that passed every check, what a shortcut must see in another to treat it alike."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from offload.backend.shortcuts import Expectation
from offload.backend.target import Parameter
from offload.launch.arguments import accepted_integers
from offload.launch.signature import Constant, field_names, leaves
from offload.launch.variant import Variant
from offload.runtime.array import Array
from offload.runtime.executable import Executable


class _Unsuitable(Exception):
    pass


def expect(
    args: tuple[Any, ...], variant: Variant, values: Sequence[Any], executable: Executable
) -> Expectation | None:
    """`values` are the scalars and arrays as the launch took them. None if only Python can."""
    reader = _Reader(variant, values, executable)
    try:
        given = [reader.argument(value) for value in args]
        return Expectation(args, items=[*given, *reader.defaults()])
    except _Unsuitable:
        return None


class _Reader:
    def __init__(self, variant: Variant, values: Sequence[Any], executable: Executable) -> None:
        self._leaves = leaves([part for _, part in variant.signature])
        self._values = enumerate(values)
        self._word = 0
        self._device = variant.device
        self._executable = executable

    def argument(self, value: Any, field: str | None = None) -> Expectation:
        if isinstance(value, tuple):
            return Expectation(value, items=[self.argument(item) for item in value], field=field)
        if (names := field_names(type(value))) is not None:
            items = [self.argument(getattr(value, name), name) for name in names]
            return Expectation(value, items=items, field=field)
        if isinstance(part := next(self._leaves), Constant):
            return Expectation(value, field=field)
        return self._of_parameter(part, value, *next(self._values))._replace(field=field)

    def defaults(self) -> Iterator[Expectation]:
        for part in (part for part in self._leaves if isinstance(part, Parameter)):
            position, value = next(self._values)
            if part.rank is not None:
                raise _Unsuitable
            yield self._of_parameter(part, value, position, value)._replace(is_default=True)

    def _of_parameter(self, part: Parameter, given: Any, position: int, taken: Any) -> Expectation:
        word, self._word = self._word, self._word + 1 + 2 * (part.rank or 0)
        if part.rank is not None:
            is_near = self._device._use().context.shares_host_memory
            is_usable = given.device is self._device if type(given) is Array else is_near
            if not is_usable or type(given) not in (Array, np.ndarray):
                raise _Unsuitable
            return Expectation(given, part, position in self._executable.written)
        as_float32 = type(taken) is np.float32 or word in self._executable.narrowed
        if isinstance(given, float) and isinstance(taken, float | np.float32):
            return Expectation(given, part, as_float32=as_float32)
        if isinstance(given, int) and isinstance(taken, int | np.integer):
            low, high = accepted_integers(part)
            return Expectation(given, part, bounds=(low, min(high, (1 << 63) - 1)))
        wanted = part.becomes[0] if part.becomes else part.dtype
        # A NumPy integer's range is checked only in Python.
        if type(given) is not type(taken) or not (
            wanted.kind == "f" or np.can_cast(part.dtype, wanted)
        ):
            raise _Unsuitable
        return Expectation(given, part)
