"""AMD's processors, and its rules for which code runs on which."""

import re
from typing import NamedTuple

from offload.backend import Fit, Member

ANY = "amdgcn"
"""The architecture of bitcode that is not tied to one."""

_CODES = """
    20:600 21:601 22:700 23:701 24:702 25:703 26:704 28:801 29:802 2a:803 2b:810 2c:900 2d:902
    2e:904 2f:906 30:908 31:909 32:90c 33:1010 34:1011 35:1012 36:1030 37:1031 38:1032 39:1033
    3a:602 3b:705 3c:805 3d:1035 3e:1034 3f:90a 41:1100 42:1013 43:1150 44:1103 45:1036 46:1101
    47:1102 48:1200 49:1250 4a:1151 4c:942 4e:1201 4f:950 51:9-generic 52:10-1-generic
    53:10-3-generic 54:11-generic 55:1152 58:1153 59:12-generic 5a:1251 5f:9-4-generic
"""
PROCESSORS = {int(pair[:2], 16): f"gfx{pair[3:]}" for pair in _CODES.split()}
"""By the low byte of a code object's flags."""

_FAMILIES = {
    "gfx9-generic": "900 902 904 906 909 90c",
    "gfx9-4-generic": "942 950",
    "gfx10-1-generic": "1010 1011 1012 1013",
    "gfx10-3-generic": "1030 1031 1032 1033 1034 1035 1036",
    "gfx11-generic": "1100 1101 1102 1103 1150 1151 1152 1153",
    "gfx12-generic": "1200 1201",
}
GENERIC_OF = {f"gfx{chip}": name for name, chips in _FAMILIES.items() for chip in chips.split()}

_TARGET = re.compile(r"(gfx[\w-]+?)((?::(?:sramecc|xnack)[+-])*)")
_CURES = {"xnack+": "set HSA_XNACK=1 or ", "xnack-": "set HSA_XNACK=0 or "}


class TargetId(NamedTuple):
    processor: str
    features: tuple[str, ...] = ()
    """Those that are set on or off, such as "xnack+", in alphabetical order."""

    @classmethod
    def parse(cls, text: str) -> "TargetId | None":
        match = _TARGET.fullmatch(text)
        return cls(match[1], tuple(sorted(match[2].split(":")[1:]))) if match else None

    def __str__(self) -> str:
        return ":".join((self.processor, *self.features))


def fit(member: Member, arch: str) -> Fit:
    """The very chip, then its generic target, then bitcode; of each, the most features set."""
    device = TargetId.parse(arch)
    if device is not None and member.arch == ANY:
        return Fit(100)
    if device is None or (code := TargetId.parse(member.arch)) is None:
        return Fit(None, "it is for AMD GPUs")
    if code.processor not in (device.processor, GENERIC_OF.get(device.processor)):
        chips = [chip for chip, name in GENERIC_OF.items() if name == code.processor]
        where = ", ".join(chips) or "that processor"
        return Fit(None, f"{member.kind} for {code} runs only on {where}")
    for feature in code.features:
        if feature not in device.features:
            cure = f"{_CURES.get(feature, '')}build for {device}"
            return Fit(None, f"{member.kind} for {code} needs {feature}; {cure}")
    is_generic, is_ir = code.processor != device.processor, member.kind == "bitcode"
    return Fit(10 * is_ir + 3 * is_generic + 2 - len(code.features))
