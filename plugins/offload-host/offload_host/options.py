"""What a kernel's `options={"host": ...}` decide."""

from typing import NamedTuple

from offload_host import cpu


class Options(NamedTuple):
    cpu: cpu.Level
    lanes: int | None
    """Work-items in a vector. 1 is scalar code; None lets the compiler choose."""
