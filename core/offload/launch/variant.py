"""One use of a kernel, and the code that serves it."""

from typing import NamedTuple

from offload.backend.target import GridKind, Guard
from offload.launch.signature import Signature
from offload.runtime.device import Device
from offload.runtime.executable import Executable


class Variant(NamedTuple):
    """One use of a kernel. Its code also depends on the captured values."""

    signature: tuple[tuple[str, Signature], ...]
    grid: GridKind
    device: Device

    def __repr__(self) -> str:
        return f"for {self.device._term}"


class Specialisation(NamedTuple):
    executable: Executable
    guards: list[Guard]
    captured: dict[str, str]
