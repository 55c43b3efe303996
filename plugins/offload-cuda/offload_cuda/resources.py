"""What a kernel takes of a multiprocessor, and how many warps then fit on one."""

import math
import re
import struct
from typing import Any

from offload.backend import Member
from offload.backend.formats import elf
from offload.errors import CompileError
from offload_cuda import cubin, ptx, ptxas

# Warps, groups and KiB of shared memory on a multiprocessor, from the CUDA programming guide.
_CAPACITY = {70: (64, 32, 96), 75: (32, 16, 64), 80: (64, 32, 164), 86: (48, 16, 100)}
_CAPACITY |= {87: (48, 16, 164), 88: (48, 16, 100), 89: (48, 24, 100), 90: (64, 32, 228)}
_CAPACITY |= {110: (48, 24, 228), 120: (48, 24, 100)}
_CAPACITY |= {30: (64, 16, 48), 50: (64, 32, 64), 52: (64, 32, 96)}
_CAPACITY |= {53: (64, 32, 64), 61: (64, 32, 96), 62: (64, 32, 64)}
_USUAL_GROUP = 256
_QUARTERS, _REGISTERS_PER_QUARTER, _REGISTER_UNIT = 4, 16384, 256
_MOST_THREADS, _EXACT_THREADS, _STACK, _REGISTERS = 0x05, 0x10, 0x12, 0x2F
_SPILLS = re.compile(r"Function properties for (\S+)\s+\d+ bytes stack frame, (\d+) bytes spill st")


def of_member(member: Member, arch: str) -> dict[str, dict[str, Any]]:
    code, log = bytes(member.data), ""
    if member.kind == "ptx":
        try:
            code, log = ptxas.assemble(ptx.for_driver(member.data)[:-1], arch)
        except CompileError as error:
            if ptxas.find() is None:
                raise
            why = str(error).partition("\n")[0]
            return {
                n: {"leaf": leaf, "unmeasured": why} for n, leaf in ptx.leaves(member.data).items()
            }
    file, sm = elf.ElfFile(code), int(re.sub(r"\D", "", arch))
    sections = {file.name(section): section for section in file.sections}
    spills = {name: int(size) for name, size in _SPILLS.findall(log)}

    def records(name: str) -> list[tuple[int, memoryview]]:
        return list(cubin.records(file.contents(sections[name]))) if name in sections else []

    counts = {
        (attribute, struct.unpack("<II", value)[0]): struct.unpack("<II", value)[1]
        for attribute, value in records(".nv.info")
        if attribute in (_STACK, _REGISTERS)
    }
    # From sm_90, each group's shared memory starts with 1 KiB for the system.
    reserved = 1024 * any(name.startswith(".nv.shared.reserved") for name in sections)
    found, callers = {}, cubin.callers(file)
    for name, symbol in cubin.entries(file).items():
        limits = [v for a, v in records(f".nv.info.{name}") if a in (_MOST_THREADS, _EXACT_THREADS)]
        group = math.prod(struct.unpack("<3I", limits[0])) if limits else _USUAL_GROUP
        shared = sections[f".nv.shared.{name}"].size if f".nv.shared.{name}" in sections else 0
        shared, registers = max(shared - reserved, 0), counts[_REGISTERS, symbol]
        found[name] = {
            "registers": registers,
            "scratch": counts.get((_STACK, symbol), 0),
            **({"spills": spills[name]} if name in spills else {}),
            "shared": shared,
            "group_size": group,
            "leaf": symbol not in callers,
            **occupancy(sm, registers, shared, group),
        }
    return found


def occupancy(sm: int, registers: int, shared: int, group: int) -> dict[str, Any]:
    most, most_groups, kibibytes = _CAPACITY[max(n for n in _CAPACITY if n <= max(sm, 30))]
    warps, unit = -(-group // 32), 128 if sm >= 80 else 256
    per_warp = -(-max(registers, 1) * 32 // _REGISTER_UNIT) * _REGISTER_UNIT
    per_group = -(-(shared + 1024 * (sm >= 80)) // unit) * unit
    groups = {
        "group size": min(most // warps, most_groups),
        "registers": _REGISTERS_PER_QUARTER // per_warp * _QUARTERS // warps,
        "shared memory": kibibytes * 1024 // max(per_group, 1),
    }
    limit = min(groups, key=groups.__getitem__)
    resident = groups[limit] * warps
    return {
        "occupancy": resident,
        "most_occupancy": most,
        "limited_by": limit if resident < most else None,
    }
