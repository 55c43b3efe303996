"""The plan of a kernel's code: all that emission needs, as plain values."""

from typing import NamedTuple

from offload_compiler import ir
from offload_host import cpu


class Schedule(NamedTuple):
    """How a launch's work-items are laid out on the CPU. No choice here changes a result."""

    level: cpu.Level
    lanes: int
    """Work-items in a vector. 1 is scalar code."""
    mask_bits: int = 1
    """Of each lane of a mask."""
    is_chosen: bool = True
    """False where vectors are wanted everywhere, even in phases and loops that they suit ill."""
    axes: tuple[int, ...] = ()
    """The launch's axes from the outermost to the lanes' own, if not as they are given."""
    rows: int = 0
    """How many run at once, where they share loads. 0 for as many as keep the CPU busy."""
    panel: int = 0
    """Go down all the rows for so many work-items of each, and then on to the next such panel."""
    packs: bool = False
    """Whether what the rows of a panel share is first copied together."""
    combines: bool = False
    """Whether a vector tests if its lanes update one element."""
    skips: bool = False
    """Whether a search tests blocks of rounds, with vectors along its loop."""
    looks_ahead: bool = False
    """Whether later work-items' gathers are prefetched."""
    ends_in_scalar: bool = False
    """Whether the last, partial vector of a row goes lane by lane."""

    def __str__(self) -> str:
        words = [f"{self.lanes} lanes" if self.lanes > 1 else "scalar"]
        words += [f"axes {self.axes}"] * bool(self.axes)
        words += [f"{self.rows} rows"] * (self.rows > 1)
        words += [f"panels of {self.panel}"] * bool(self.panel)
        flags = ("packs", "combines", "skips", "looks_ahead", "ends_in_scalar")
        return ", ".join([*words, *(f.replace("_", " ") for f in flags if getattr(self, f))])

    def is_always_full(self, kernel: ir.Kernel) -> bool:
        """Whether every vector is sure to have a work-item in each lane."""
        group = kernel.grid.fixed_group
        return group is not None and group[-1] % self.lanes == 0


class Collective(NamedTuple):
    name: str
    source: ir.Slot
    result: ir.Slot


class Phase(NamedTuple):
    """The code between barriers, in versions. Each falls back on the one above it."""

    general: ir.Kernel
    speculative: ir.Kernel | None = None
    jammed: ir.Kernel | None = None
    rows: int = 1
    """How many the jammed version runs at once."""
    scalar_speculative: ir.Kernel | None = None
    """Tried for each work-item, where the general version is scalar code."""
    is_lane_by_lane: bool = False
    """Whether the general version is scalar code, run for each lane of the vector in turn."""
    is_for_leader: bool = False
    """Whether only the group's first work-item runs it, as scalar code."""
    collective: Collective | None = None
    """What the group computes together before the phase."""
    poll_cost: int = 0
    """For each work-item, the work to count towards a poll, if phases may run in a cycle."""

    @property
    def versions(self) -> list[ir.Kernel]:
        found = (self.jammed, self.speculative, self.scalar_speculative, self.general)
        return [version for version in found if version is not None]


class Variant(NamedTuple):
    """One of the functions that the runtime may call for a chunk of a launch."""

    name: str
    schedule: Schedule
    kernel: ir.Kernel
    """Before it was split into phases."""
    phases: list[Phase]
    grain: int
    """The fewest units worth giving to a thread."""
    atomics: int
    """About how many a work-item does."""

    @property
    def runs_rows_in_order(self) -> bool:
        """Whether any run of whole rows along its outermost axis is a run of its units."""
        return not (self.kernel.grid.group or self.schedule.panel or self.phases[0].rows > 1)
