"""What this CPU can do, found without LLVM. Code is built for a level, which like CPUs share."""

import functools
import os
from typing import NamedTuple

from numpy._core._multiarray_umath import __cpu_features__

from offload import system
from offload.backend import Unavailable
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
    arch: str = "x86_64"
    is_for_windows: bool = False
    """On x86-64, Windows calls functions in a way of its own. Other code serves every system."""

    @property
    def triple(self) -> str:
        if self.arch == "aarch64":  # for Linux, LLVM would call `sincos`, which macOS lacks
            return "aarch64-unknown-none-elf"
        return "x86_64-pc-windows-msvc-elf" if self.is_for_windows else "x86_64-unknown-linux-gnu"

    @property
    def label(self) -> str:
        """What a fat image calls it."""
        return self.name + WINDOWS * self.is_for_windows


BASELINE, WINDOWS = "baseline", "-windows"
_V3 = ("AVX2", "FMA3", "F16C")
_V4 = (*_V3, "AVX512_SKX")
# macOS and Windows keep x18 for themselves.
_NEON = Level(BASELINE, "generic", "+neon,+reserve-x18", 128, False, True, False, (), "aarch64")
LEVELS = {
    "x86_64": (
        # LLVM emits no gather for these levels unless told that they are fast.
        Level("avx512", "x86-64-v4", "+fast-gather", 512, True, True, True, _V4),
        Level("avx2", "x86-64-v3", "+fast-gather", 256, True, True, False, _V3),
        Level(BASELINE, "x86-64", "", 128, False, False, False, ()),
    ),
    "aarch64": (
        # Its atomics are single instructions. NumPy does not list them, but they precede ASIMDDP.
        _NEON._replace(
            name="armv8.2", llvm_features=f"+v8.2a,{_NEON.llvm_features}", needs=("ASIMDDP",)
        ),
        _NEON,
    ),
}


def all_levels(arch: str, for_windows: bool = system.IS_WINDOWS) -> dict[str, Level]:
    if arch not in LEVELS:
        raise Unavailable(f"offload runs on CPUs of {' and '.join(LEVELS)}, and this is {arch}")
    for_windows &= arch == "x86_64"
    return {level.name: level._replace(is_for_windows=for_windows) for level in LEVELS[arch]}


@functools.cache
def levels() -> dict[str, Level]:
    """Those that run here, the best first."""
    known = all_levels(system.architecture()).values()
    return {level.name: level for level in known if all(map(__cpu_features__.get, level.needs))}


def default_level() -> Level:
    name = os.environ.get(LEVEL_VARIABLE, "").strip().lower()
    if name and name not in levels():
        advice = did_you_mean(name, levels())
        raise SettingsError(f"{LEVEL_VARIABLE} is {name!r}, which this CPU cannot run; {advice}")
    return levels()[name] if name else next(iter(levels().values()))


def model_name() -> str:
    named = _described("model name") or os.environ.get("PROCESSOR_IDENTIFIER")
    return named or f"{system.architecture()} CPU"


def vendor() -> str:
    named = os.environ.get("PROCESSOR_IDENTIFIER", "").partition(", ")[2]
    return _described("vendor_id") or _described("CPU implementer") or named or "unknown"


def _described(key: str) -> str | None:
    try:
        with open("/proc/cpuinfo") as file:
            return next((n.partition(":")[2].strip() for n in file if n.startswith(key)), None)
    except OSError:
        return None
