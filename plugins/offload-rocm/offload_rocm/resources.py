"""What a kernel takes of a compute unit, and how many wavefronts then fit on a SIMD unit."""

from typing import Any

from offload.backend import Member
from offload_rocm import calls, images

_UNIFIED = ("gfx90a", "gfx94", "gfx95", "gfx9-4")
_LARGE_FILE = ("gfx1100", "gfx1101", "gfx1151", "gfx120", "gfx12-")
_GCN = ("gfx6", "gfx7", "gfx8", "gfx9")
_MOST_SGPRS = {("gfx6", "gfx7"): (48, 56, 64, 72, 80), ("gfx8", "gfx9"): (80, 88, 100)}
"""For ten wavefronts, nine, and so on."""
_SIMDS = 4


def of_member(member: Member) -> dict[str, dict[str, Any]]:
    found = {
        kernel[".symbol"].removesuffix(".kd"): {
            "registers": kernel[".vgpr_count"],
            "agprs": kernel.get(".agpr_count", 0),
            "sgprs": kernel[".sgpr_count"],
            "scratch": kernel[".private_segment_fixed_size"],
            "spills": kernel.get(".vgpr_spill_count", 0) + kernel.get(".sgpr_spill_count", 0),
            "shared": kernel[".group_segment_fixed_size"],
            "group_size": kernel[".max_flat_workgroup_size"],
            **_occupancy(member.arch, kernel),
        }
        for kernel in images.metadata(member.data)["amdhsa.kernels"]
    }
    for name, is_leaf in calls.leaves(member.data, member.arch, set(found)).items():
        found[name]["leaf"] = is_leaf
    return found


def _register_file(arch: str, lanes: int) -> tuple[int, int, int]:
    """The most wavefronts, the registers of a lane, and the step in which they are given out."""
    if arch.startswith(_GCN):
        return (8, 512, 8) if arch.startswith(_UNIFIED) else (10, 256, 4)
    if arch.startswith(("gfx101", "gfx10-1")):
        return 20, 1024 * 32 // lanes, 8 * 32 // lanes
    total, step = (1536, 24) if arch.startswith(_LARGE_FILE) else (1024, 16)
    return 16, total * 32 // lanes, step * 32 // lanes


def _occupancy(arch: str, kernel: Any) -> dict[str, Any]:
    lanes, is_gcn = kernel[".wavefront_size"], arch.startswith(_GCN)
    most, registers, step = _register_file(arch, lanes)
    usual = 32 if arch.startswith("gfx6") else 64 if is_gcn else 128
    memory = (160 if arch.startswith("gfx950") else usual) << 10
    largest = -(-kernel[".max_flat_workgroup_size"] // lanes)

    def by_groups(shared: int) -> int:
        """With the group that suits best, where the kernel takes any up to its largest."""
        found = []
        for waves in (largest,) if ".reqd_workgroup_size" in kernel else (1, largest):
            barriers = most * _SIMDS if waves == 1 else 16 if is_gcn else 32
            groups = min(most * _SIMDS // waves, barriers, memory // max(shared, 1))
            found.append(-(-groups * waves // _SIMDS))
        return min(max(*found, 1), most)

    steps = next((steps for chips, steps in _MOST_SGPRS.items() if arch.startswith(chips)), ())
    limits = {
        "group size": by_groups(0),
        "registers": max(registers // (-(-max(kernel[".vgpr_count"], 1) // step) * step), 1),
        "shared memory": by_groups(kernel[".group_segment_fixed_size"]),
        "SGPRs": 10 - sum(kernel[".sgpr_count"] > top for top in steps) if is_gcn else most,
    }
    limit = min(limits, key=limits.__getitem__)
    waves = limits[limit]
    return {
        "occupancy": waves,
        "most_occupancy": most,
        "limited_by": limit if waves < most else None,
    }
