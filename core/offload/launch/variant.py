"""One use of a kernel, and the code that serves it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from offload.backend import Grid
from offload.backend.target import GridKind, Guard
from offload.launch.arguments import Arguments
from offload.launch.signature import Signature
from offload.runtime.executable import Executable
from offload.runtime.state import DeviceState, Placement

Extent = tuple[int, int]
"""A scalar's or an array's position, and -1 for the value or a place in `(*shape, *strides)`."""
Bounds = Mapping[Extent, tuple[int, int]]


class Variant(NamedTuple):
    """One use of a kernel. Its code also depends on the captured values."""

    signature: tuple[tuple[str, Signature], ...]
    grid: GridKind
    device: DeviceState

    def __repr__(self) -> str:
        return f"for {self.device.term}"


class Specialisation(NamedTuple):
    executable: Executable
    guards: list[Guard]
    captured: dict[str, str]
    bounds: Bounds = {}  # noqa: RUF012
    """The least and the greatest of each extent that the code is specialised on."""
    judge: Any = None
    """From `offload.races`. It refuses a race, or gives the version that loses no update."""

    def for_launch(self, grid: Grid, arguments: Arguments) -> "Specialisation":
        chosen = self.executable if self.judge is None else self.judge.choose(grid, arguments)
        return self if chosen is self.executable else self._replace(executable=chosen)


class Call(NamedTuple):
    """One that the general path has launched. The fast path learns from it to launch the like."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    parameters: Callable[[], inspect.Signature]
    arguments: Arguments
    variant: Variant
    found: Specialisation
    on: Placement
    describe: Callable[..., tuple[Arguments, object]]
    """For another call's `args` and `kwargs`."""
