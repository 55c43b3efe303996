"""What a run of streams did."""

from dataclasses import dataclass, field
from typing import Any

from offload.errors import OffloadError


class EventError(OffloadError, RuntimeError):
    """One event raised. The exception is the cause."""

    index: int
    backend: str
    report: "Report"


@dataclass
class Report:
    streams: dict[str, int]
    events_by_backend: dict[str, int]
    threads: int
    events: int = 0
    """Those that were read."""
    validated: int = 0
    """Those that passed `validate`."""
    failed: int = 0
    """Those that raised, did not pass, or never reached the sink."""
    errors: list[EventError] = field(default_factory=list)
    """The first hundred."""
    lost_devices: dict[str, str] = field(default_factory=dict)
    """Each with the reason. Their events went to the others."""
    ends: list[Any] = field(default_factory=list, repr=False)
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    merged: Any = field(default=None, repr=False)
    """What `merge_ends` made of the ends, which are then not kept."""

    @property
    def throughput(self) -> float:
        """Events a second."""
        return self.events / self.seconds if self.seconds else 0.0

    @property
    def cpu_per_thread(self) -> float:
        """The process's CPU time, as a percentage of the wall time of all threads."""
        return 100 * self.cpu_seconds / self.seconds / self.threads if self.seconds else 0.0
