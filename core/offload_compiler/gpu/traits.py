"""What the passes of a GPU must know of it."""

from offload_compiler import ir


class Traits:
    keeps_calls = True
    """Whether large helpers stay functions, for the code generator's cost model to decide on."""
    adds_floats_atomically = True
    names_lanes = False
    """Whether a shuffle or a ballot is told which lanes take part, in 64 bits."""
    swaps_lanes = False
    """Whether each 32 work-items in a row can swap values."""
    has_addresses = False
    """Whether the host knows each pointer as an address."""
    signals_faults = False
    """Whether a fault also sets a word of the host's memory, if its record has the address."""
    aligns_vectors = False
    """Whether a load of several numbers must lie at a multiple of its whole size."""
    has_device_atomics = False
    """Whether an atomic is faster if it is known to be on the device's own memory."""
    has_long_grids = True
    """Whether one launch takes 2**30 groups along the axis that varies fastest."""
    ends_with_barrier = False
    """Whether a kernel that a group may leave early needs one at its usual end."""

    def has_atomic_sum(self, type: ir.Type, space: ir.Type) -> bool:
        """Of floats of this type, through a pointer of that one."""
        return self.adds_floats_atomically

    def has_wide_atomics(self) -> bool:
        """Whether those of 64 bits may stay. If a device then lacks them, it is refused."""
        return True
