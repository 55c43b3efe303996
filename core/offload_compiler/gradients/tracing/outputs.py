"""Ties what a region leaves behind to the floats that its kernel wrote, which the tape has seen."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from offload.errors import CompileError
from offload.runtime.host_arrays import HostArray
from offload_compiler.gradients.tracing.reach import NUMBERS
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.jit.outlines import Outline, Preamble
from offload_compiler.jit.results import REDUCTIONS
from offload_compiler.jit.syntax import PREFIX, statements
from offload_compiler.stdlib.recorded_results import put_real
from offload_compiler.stdlib.results import CLASSES, FLOAT, HEADER, SLOT

_REALS = f"{PREFIX}reals"


def with_reals(outline: Outline, put: Callable[..., None]) -> Outline:
    """Its kernel takes one more array, which `put` writes."""
    preamble = outline.preamble or Preamble([], {}, "", False)
    ways, tools = {"put": put, "put_number": put_real}, dict(preamble.tools)
    lines = []
    for name, way in ways.items():
        tools[tool := f"{PREFIX}{name}_as_floats"] = way
        head = f"def {PREFIX}{name}(words, at, value, is_alone=False):"
        lines.append(f"{head} {tool}(words, {_REALS}, at, value)")
    body = [*preamble.body, *statements("\n".join(lines), outline.first)]
    return outline._replace(
        inputs=(*outline.inputs, _REALS), preamble=preamble._replace(body=body, tools=tools)
    )


def number_at(site: Site, reals: HostArray, at: int, kind: type) -> Any:
    read = site.callee(operator.getitem)
    value = read(reals, at)
    if issubclass(kind, complex | np.complexfloating):
        value = site.callee(complex)(value, read(reals, at + 1))
    return value if type(value) is kind else site.callee(kind)(value)


def tie_numbers(site: Site, reals: HostArray, taken: list[Any], slots: Sequence[int]) -> None:
    """`taken` has the classes of those variables, and gets their values."""
    for slot in slots:
        if isinstance(taken[slot], NUMBERS):
            taken[slot] = number_at(site, reals, HEADER + SLOT * (slot - 1) + 1, type(taken[slot]))


def reduced(site: Site, kind: str, integers: HostArray, floats: HostArray, before: Any) -> Any:
    """A float variable's new value, from its cells. They may have come back to where they began."""
    reduction = REDUCTIONS[kind]
    combine, value = site.callee(reduction.combine), before
    for code in np.flatnonzero(integers != reduction.first_integer).tolist():
        value = combine(value, CLASSES[code](integers[code]))
    bits, blank = floats.view(f"i{floats.itemsize}"), floats.dtype.type(reduction.first_float)
    if (changed := np.flatnonzero(bits != blank.view(bits.dtype))).size:
        at = int(changed[0]) & ~1
        return combine(value, number_at(site, floats, at, CLASSES[FLOAT + at // 2]))
    if kind in ("sum", "product"):
        fold = site.callee(np.sum if kind == "sum" else np.prod)
        return combine(value, site.callee(float)(fold(floats[::2])))
    return value


def count_floats(value: Any) -> int:
    """As `put_reals` writes them."""
    if isinstance(value, np.ndarray):
        return value.size * {"f": 1, "c": 2}.get(value.dtype.kind, 0)
    if isinstance(value, set | dict) and any(map(count_floats, value)):
        raise CompileError("floats cannot leave this loop as keys")
    if isinstance(value, tuple | list | dict):
        return sum(map(count_floats, value.values() if isinstance(value, dict) else value))
    return 2 * isinstance(value, NUMBERS)


class Stream:
    """`given` are the kernel's arrays, which need no tying."""

    def __init__(self, site: Site, reals: HostArray, given: Sequence[Any]) -> None:
        self._site, self._reals, self._at, self._given = site, reals, 0, given

    def tied(self, value: Any) -> Any:
        if isinstance(value, NUMBERS):
            self._at += 2
            return number_at(self._site, self._reals, self._at - 2, type(value))
        if isinstance(value, np.ndarray):
            is_new = not any(np.may_share_memory(value, each) for each in self._given)
            for part, floats in self._parts(value):
                if is_new:
                    self._site.callee(operator.setitem)(part, ..., floats)
        elif isinstance(value, dict):
            value.update({key: self.tied(item) for key, item in value.items()})
        elif isinstance(value, list):
            value[:] = map(self.tied, value)
        elif isinstance(value, tuple):
            return tuple(map(self.tied, value))
        return value

    def _parts(self, array: HostArray) -> Iterator[tuple[HostArray, HostArray]]:
        kind = array.dtype.kind
        for part in [array] if kind == "f" else [array.real, array.imag] if kind == "c" else []:
            self._at += array.size
            yield part, self._reals[self._at - array.size : self._at].reshape(array.shape)
