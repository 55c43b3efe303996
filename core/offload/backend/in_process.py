"""What the host's plugin, which ships with the core, offers beyond the versioned contract."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from offload.backend.driver import Context, Grid
from offload.backend.target import Target
from offload.ranks import LOCAL, local_rank, share_of_cpus

CALL_WORDS = ("run", "pool", "is_brief", "entry", "units", "grain", "scratch_size")
HEADER_WORDS = 7
REPORT_WORDS = 33
"""A direct call is CALL_WORDS, a header and the arguments. `run(pool, &entry, &header, &report)`
gives 0, or a status for `KernelContext.failure`. `is_brief`: it surely ends within microseconds."""


class KernelContext(Context):
    """A context that runs Python kernels, in place on any memory of the host."""

    target: Target

    @abstractmethod
    def direct_calls(self, kernel: Any) -> Callable[[Grid], bytes | None]:
        """For a grid, all of a call but its arguments; None while that would need a compiler."""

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
