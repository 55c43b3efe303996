"""The plan of a kernel's code: all that emission needs, as plain values."""

from typing import Literal, NamedTuple

from offload_compiler import ir
from offload_host import cpu

WIDEST = 64
"""The most lanes in a vector, since a mask is read as one word."""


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
    along: int = 0
    """In scalar code: the registers in a vector of an inner loop's rounds. 0 leaves all loops to
    LLVM, and 1 the straight ones."""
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
    refills: bool = False
    """Whether the last lanes in an uneven loop wait for others, to go on in a full vector."""
    compacts: bool = False
    """Whether those that take a costly branch do."""
    in_tiles: bool = False
    """Whether it is only for a graph's tiles. Those are whole rows, and lie in the cache."""
    ends: Literal["", "overlapping", "masked", "scalar"] = ""
    """The last vector of a row may move back until it is full, and then repeat some work-items or
    mask them; or it may go lane by lane. Otherwise it runs the general version."""

    def __str__(self) -> str:
        words = [f"{self.lanes} lanes" if self.lanes > 1 else "scalar"]
        words += [f"axes {self.axes}"] * bool(self.axes)
        words += [f"{self.along} along loops"] * (self.along > 0 and self.lanes == 1)
        words += [f"{self.rows} rows"] * (self.rows > 1)
        words += [f"panels of {self.panel}"] * bool(self.panel)
        words += [f"{self.ends} ends"] * (bool(self.ends) and self.lanes > 1)
        words += ["in tiles"] * self.in_tiles
        flags = ("packs", "combines", "skips", "looks_ahead", "refills", "compacts")
        return ", ".join([*words, *(f.replace("_", " ") for f in flags if getattr(self, f))])

    def for_one_lane(self) -> "Schedule":
        """Of scalar code within it. Among other lanes, its private arrays are not dense."""
        return self._replace(lanes=1, along=self.along * (self.lanes == 1))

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
    overlaps: bool = False
    """Whether a row's last vector moves back until it is full, if no arrays overlap."""
    scalar_speculative: ir.Kernel | None = None
    """Tried for each work-item, where the general version is scalar code."""
    resumed: ir.Kernel | None = None
    """Goes on with the work-items that the other versions defer."""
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
        joins_outermost = self.phases[0].rows > 1 and self.kernel.grid.rank == 2
        joins_outermost &= not self.schedule.in_tiles
        return not (self.kernel.grid.group or self.schedule.panel or joins_outermost)
