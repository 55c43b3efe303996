"""The plan of a kernel's code: all that emission needs, as plain values."""

from typing import NamedTuple

from offload_compiler import ir
from offload_host import cpu


class Form(NamedTuple):
    """How work-items are laid out on the CPU."""

    level: cpu.Level
    lanes: int
    """Work-items in a vector. 1 is scalar code."""
    mask_bits: int = 1
    """Of each lane of a mask."""
    is_chosen: bool = True
    """False if the user asked for so many lanes, and so for vectors everywhere."""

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
    form: Form
    kernel: ir.Kernel
    """Before it was split into phases."""
    phases: list[Phase]
    grain: int
    """The fewest units worth giving to a thread."""
    atomics: int
    """About how many a work-item does."""
