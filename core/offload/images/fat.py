"""offload's own fat images: OffloadBinaries in a row, whose strings describe Python kernels."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from offload.errors import ImageError
from offload.images.member import Member, Part, rename_kernels

VERSION = 3
"""The one that is written. 2 added overloads, complex scalars and prologues; 3 the arena."""
FORMAT, CHECKSUM = "offload.format", "offload.checksum"
SIGNATURES = "offload.kernels"
"""JSON that describes each kernel. Its presence marks a member as ours. It goes on, if it is long,
in keys that add ".1", ".2" and so on."""
OPTIONS = "offload.options"
UNIT = "offload.unit"
"""The same for members that hold the same kernels."""


def verified(part: Part) -> Part:
    """Raises for a member of ours that is damaged, or from a later offload."""
    strings = part.strings
    if callable(part.data) or not any(key.startswith("offload.") for key in strings):
        return part
    what = f"its member for {strings.get('arch', 'an unknown target')}"
    if (version := strings.get(FORMAT, "")).isdecimal() and int(version) > VERSION:
        raise ImageError(
            f"{what} has format version {version}, and this offload reads up to version {VERSION}; "
            "upgrade offload"
        )
    if strings.get(CHECKSUM) != checksum(strings, part.data):
        raise ImageError(f"{what} does not match its checksum; build or copy the file again")
    return part


def signatures_of(member: Member) -> dict[str, Any]:
    pieces = [member.details[SIGNATURES]]
    while (piece := member.details.get(f"{SIGNATURES}.{len(pieces)}")) is not None:
        pieces.append(piece)
    kernels = dict(json.loads("".join(pieces)))
    for version in (version for kernel in kernels.values() for version in kernel["versions"]):
        # Version 1 does not declare it.
        version.setdefault("convention", "device" if "parameters" in version else "direct")
    return kernels


def options_of(member: Member) -> dict[str, Any]:
    return dict(json.loads(member.details.get(OPTIONS, "{}")))


def list_python_kernels(member: Member) -> None:
    """Under their own names, and not those of their symbols."""
    rename_kernels(member, signatures_of(member))


def checksum(strings: Mapping[str, str], code: bytes | memoryview) -> str:
    covered = sorted(item for item in strings.items() if item[0] != CHECKSUM)
    digest = hashlib.sha256(json.dumps(covered).encode())
    digest.update(code)
    return digest.hexdigest()
