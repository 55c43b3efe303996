"""What this CPU can do, found without LLVM. Code is built for a level, which like CPUs share."""

import functools
import os
import sys
from typing import NamedTuple

from numpy._core._multiarray_umath import __cpu_features__

from offload.errors import SettingsError, did_you_mean

LEVEL_VARIABLE = "OFFLOAD_HOST_CPU"


class Level(NamedTuple):
    name: str
    llvm_cpu: str
    llvm_features: str
    vector_bits: int
    has_gathers: bool
    converts_halves: bool
    has_masks: bool
    """Whether it has registers for them, and scatters."""
    needs: tuple[str, ...]
    """NumPy's names. It has checked that the operating system saves these registers, too."""


_V3 = ("AVX2", "FMA3", "F16C")
_LEVELS = {
    "x86_64": (
        # LLVM emits no gather for these levels unless told that they are fast.
        Level("avx512", "x86-64-v4", "+fast-gather", 512, True, True, True, (*_V3, "AVX512_SKX")),
        Level("avx2", "x86-64-v3", "+fast-gather", 256, True, True, False, _V3),
        Level("baseline", "x86-64", "", 128, False, False, False, ()),
    ),
}
_GENERIC = (Level("baseline", "generic", "", 128, False, False, False, ()),)


def architecture() -> str:
    machine = os.uname().machine
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(machine, machine)


def all_levels() -> dict[str, Level]:
    return {level.name: level for level in _LEVELS.get(architecture(), _GENERIC)}


@functools.cache
def levels() -> dict[str, Level]:
    """Those that run here, the best first."""
    known = all_levels().values()
    return {level.name: level for level in known if all(map(__cpu_features__.get, level.needs))}


def default_level() -> Level:
    name = os.environ.get(LEVEL_VARIABLE, "").strip().lower()
    if name and name not in levels():
        advice = did_you_mean(name, levels())
        raise SettingsError(f"{LEVEL_VARIABLE} is {name!r}, which this CPU cannot run; {advice}")
    return levels()[name] if name else next(iter(levels().values()))


def links_natively() -> bool:
    """Whether our linker serves this machine. Elsewhere LLVM's JIT loads the code."""
    return sys.platform == "linux" and architecture() == "x86_64"


def model_name() -> str:
    return _described("model name") or f"{architecture()} CPU"


def vendor() -> str:
    return _described("vendor_id") or _described("CPU implementer") or "unknown"


def _described(key: str) -> str | None:
    try:
        with open("/proc/cpuinfo") as file:
            return next((n.partition(":")[2].strip() for n in file if n.startswith(key)), None)
    except OSError:
        return None


def memory_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
