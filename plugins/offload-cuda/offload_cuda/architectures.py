"""NVIDIA's rules for which code runs on which GPU."""

import re
from typing import NamedTuple

from offload.backend import Fit, Member

ANY = "nvptx64"
"""The architecture of bitcode that is not tied to one."""

_NAME = re.compile(r"(?:sm|compute)_([1-9]\d{1,3})([af]?)")
_STAGES = {"cubin": 0, "ptx": 1, "bitcode": 2}


class Sm(NamedTuple):
    number: int
    suffix: str = ""
    """ "a": that SM only. "f": it and later ones of its family."""

    @classmethod
    def parse(cls, text: str) -> "Sm | None":
        match = _NAME.fullmatch(text)
        return cls(int(match[1]), match[2]) if match else None

    def __str__(self) -> str:
        return f"sm_{self.number}{self.suffix}"


def fit(member: Member, arch: str) -> Fit:
    """Cubins, then PTX, then bitcode; of each, the nearest SM and then the most specific."""
    device = Sm.parse(arch)
    code = Sm(70) if member.arch == ANY else Sm.parse(member.arch)
    if device is None or code is None:
        return Fit(None, "it is for NVIDIA GPUs")
    if member.kind not in _STAGES:
        return Fit(None, "LTO IR must be linked first, with nvcc -dlink")
    what, family = f"{member.kind} for {code}", code.number // 10
    if code.suffix == "a" and device.number != code.number:
        return Fit(None, f"{what} runs only on sm_{code.number}")
    if (member.kind == "cubin" or code.suffix == "f") and device.number // 10 != family:
        return Fit(None, f"{what} runs only on sm_{code.number} to sm_{family}9")
    if device.number < code.number:
        return Fit(None, f"{what} needs sm_{code.number} or later")
    distance = device.number - code.number
    return Fit(100_000 * _STAGES[member.kind] + 3 * distance + ("a", "f", "").index(code.suffix))
