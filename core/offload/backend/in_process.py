"""What the host's plugin, which ships with the core, offers beyond the versioned contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from offload.backend.driver import Context, Grid
from offload.backend.target import Target
from offload.ranks import LOCAL, local_rank, share_of_cpus

CALL_WORDS = ("run", "pool", "is_brief", "entry", "units", "grain", "scratch_size")
HEADER_WORDS = 7
REPORT_WORDS = 33
"""A direct call is CALL_WORDS, a header and the arguments. `run(pool, &entry, &header, &report)`
gives 0, or a status for `KernelContext.failure`. `is_brief`: it surely ends within microseconds."""


class Traffic(NamedTuple):
    """An array that a kernel reads, or one that it writes."""

    position: int
    """Of its pointer, among the parameters of the kernel's IR."""
    rank: int
    itemsize: int
    each: int
    """The most bytes that a work-item moves. 0 if it has a loop over them."""


class Meter(ABC):
    """Adds up the direct calls of one kernel."""

    @abstractmethod
    def take(self) -> tuple[int, float, int, float]:
        """Since the last time: launches, seconds, bytes, and its part of the host's busy time."""

    @abstractmethod
    def stop(self) -> None:
        """Direct calls that are made from now on do without it."""


class KernelContext(Context):
    """A context that runs Python kernels, in place on any memory of the host."""

    target: Target

    @abstractmethod
    def direct_calls(self, kernel: Any) -> Callable[[Grid], bytes | None]:
        """For a grid, all of a call but its arguments; None while that would need a compiler."""

    @abstractmethod
    def fate(self, kernel: Any, grid: Grid, arguments: Sequence[Any]) -> Hashable | None:
        """For a launch that would gain by running together with others, and else None.

        If a launch of the kernel with the same fate has not failed, this one cannot.
        """

    @abstractmethod
    def together(self, launches: Sequence[tuple[Any, Grid, Sequence[Any]]]) -> Callable[[], None]:
        """Runs launches that cannot fail as if in turn: once, and ahead of any signal's handler."""

    @abstractmethod
    def meter(self, kernel: Any, traffic: Sequence[Traffic]) -> Meter:
        """The direct calls of the kernel that are made from now on go through it."""

    @abstractmethod
    def failure(self, status: int, report: bytes) -> BaseException:
        """A Fault, or what else ended a direct call."""

    @abstractmethod
    def core(self) -> AbstractContextManager[object]:
        """Held by a queue's thread while it runs kernels, so that only so many do at once."""


def threads_by_label(threads: int) -> dict[str | None, int]:
    """The host's devices. A rank that has the node to itself needs none of its own."""
    found = {None: threads, "serial": 1}
    if (rank := local_rank()) is not None and rank.of > 1:
        found[LOCAL] = min(threads, share_of_cpus(rank))
    return found
