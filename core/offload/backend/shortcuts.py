"""Shortcuts: native code that repeats a launch, with the core's checks and none of its Python.

The host's plugin builds them, for its own kernels and for a GPU's. Of all this, only `DirectLaunch`
is in the versioned contract.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from offload.backend.driver import Context, DirectLaunch, Fault, Grid
from offload.backend.target import Guard, Parameter, Target

DESCRIPTOR = "_descriptor"
"""The attribute of an Array that a shortcut reads: None, or bytes of DESCRIPTOR_FIELDS, which the
shape and the strides follow. The first four fields are objects, by their ids."""
DESCRIPTOR_FIELDS = ("device", "dtype", "reads", "writes", "rank", "read_only", "address")

FRONT_WORDS = 11
"""On a GPU, so many of the core's own words come ahead of the arguments'. The last is the tag."""


class Expectation(NamedTuple):
    """What a shortcut checks of one argument, or of one item of it."""

    example: Any
    """A value that passed. Others must have its type, and arrays its dtype and device."""
    parameter: Parameter | None = None
    """None for a tuple or a dataclass, and for a constant, which must be the very same object."""
    written: bool = False
    bounds: tuple[int, int] = (0, 0)
    """The least and the greatest Python int that is accepted."""
    as_float32: bool = False
    """Whether the kernel takes a Python float so."""
    items: Sequence["Expectation"] | None = None
    field: str | None = None
    """Its name within a dataclass."""
    is_default: bool = False
    """Whether it is not passed at all, and is always the example."""


class Checks(NamedTuple):
    arguments: Expectation
    """Of the tuple that holds them."""
    guards: Sequence[Guard]
    describe: Callable[[Any], bytes]
    """Sets an Array's descriptor, and returns it."""
    await_access: Callable[[Any, bool], None]
    """Before a synchronous launch reads, or writes, an Array that a queue has used."""


Shortcut = Callable[..., bool]
"""Takes a setup and the arguments; on a GPU also the timeline and the ticket, which it notes in
each Array. Returns False, having launched nothing, if a check or the driver fails."""


class KernelContext(Context):
    """A context that runs Python kernels, in place on any memory of the host."""

    target: Target

    @abstractmethod
    def shortcut(self, checks: Checks, explain: Callable[[Fault], Exception]) -> Shortcut | None:
        """For synchronous launches here, if there is one."""

    @abstractmethod
    def setup(self, kernel: Any, grid: Grid) -> bytes:
        """What that shortcut needs to know of one kernel and grid."""

    @abstractmethod
    def gpu_shortcut(self, checks: Checks, picks: Sequence[int]) -> Shortcut | None:
        """For launches on a GPU's queue. `picks`: each parameter's place among the words."""

    @abstractmethod
    def gpu_setup(self, launch: DirectLaunch, front: Sequence[int], tag_per_ticket: int) -> bytes:
        """What that shortcut needs to know of one kernel, grid and queue."""
