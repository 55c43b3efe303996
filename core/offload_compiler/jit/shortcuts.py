"""Repeats a region's last launch, with no more than a look at its inputs.

The general way costs some microseconds of Python, which a short function would mostly consist of.
So the tests that led to a launch, and the reading of its results, are written out for that case.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload.errors import CompileError, KernelError, LaunchError
from offload.launch.launcher import route_of
from offload.races.independence import Dependent
from offload_compiler.jit.inputs import Run, Values
from offload_compiler.jit.results import KEPT
from offload_compiler.jit.widths import magnitude
from offload_compiler.stdlib.results import CLASSES, HEADER, SLOT

_READINGS: dict[type, str] = {
    np.float64: "box.reals[{}]",
    np.int64: "box.words[{}]",
    float: "box.floats[{}]",
    int: "integers[{}]",
}
_NAMES = {"REFUSALS": (CompileError, LaunchError, Dependent), "KernelError": KernelError}


class Writer:
    """Of a function, which refers to objects by names."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def refer(self, value: Any) -> str:
        self.names[name := f"c{len(self.names)}"] = value
        return name

    def calling(self, launcher: Any) -> str:
        self.refer(launcher)  # which keeps its route in use
        return f"{self.refer(route_of(launcher))}.call"

    def function(self, parameters: str, lines: Sequence[str]) -> Callable[..., Any]:
        exec(_compiled("\n    ".join([f"def run({parameters}):", *lines])), self.names)
        return self.names["run"]  # type: ignore[no-any-return]


class Shortcut(Writer):
    """Its text refers to the inputs as v0, v1 and so on."""

    def __init__(self, place: Any, values: Values, *, by_dtype: bool, by_size: bool) -> None:
        super().__init__({"home": place, "KEPT": KEPT, **_NAMES})
        self.values = values
        self.inputs = "".join(f"v{number}, " for number in range(len(values)))
        self.tests = ["place is home"]
        for number, value in enumerate(values):
            self.tests.append(f"type(v{number}) is {self.refer(type(value))}")
            if by_dtype and type(value) is np.ndarray:
                self.tests.append(f"v{number}.dtype is {self.refer(value.dtype)}")
            if by_size and (size := magnitude(value)) is not None:
                own = ".bit_length() >> 1" if type(value) is int else ".size.bit_length()"
                self.tests.append(f"v{number}{own} == {self.refer(size)}")

    def make(
        self,
        launch: Sequence[str],
        gather: Sequence[str],
        general: Run,
        recover: Callable[..., Any],
    ) -> Run:
        """`general` serves any other call. `recover` takes a fault, the place and the inputs."""
        lines = [
            f"{self.inputs or '_'} = values",
            f"if not ({' and '.join(self.tests)}): return general(place, values)",
            "try:",
            *(f"    {line}" for line in launch),
            "except REFUSALS: pass",
            "except KernelError as error: return recover(error, place, values)",
            "else:",
            *(f"    {line}" for line in gather),
            "return general(place, values)",
        ]
        self.names |= {"general": general, "recover": recover}
        return self.function("place, values", lines)


def reading(taken: Sequence[Any]) -> list[str]:
    """Takes the outputs from `box`, soonest if they are like these, and gives it to `spare`."""
    tests, items, clearing = ["not integers[0]"], ["0"], []
    for number, value in enumerate(taken[1:]):
        at = HEADER + SLOT * number
        if value is not KEPT and type(value) not in _READINGS:
            return ["taken = box.take()", "spare.append(box)", "return taken"]
        tests.append(f"integers[{at}] == {0 if value is KEPT else CLASSES.index(type(value))}")
        items.append("KEPT" if value is KEPT else _READINGS[type(value)].format(at + 1))
        clearing += [f"integers[{at}] = "] * (value is not KEPT)
    return [
        "integers = box.integers",
        f"if {' and '.join(tests)}: taken = [{', '.join(items)}]; {''.join(clearing)}box.given = 0",
        "else: taken = box.take()",
        "spare.append(box)",
        "return taken",
    ]


@functools.lru_cache(512)
def _compiled(text: str) -> Any:
    return compile(text, "<ol.jit>", "exec")
