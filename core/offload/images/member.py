"""One piece of device code inside an image."""

from typing import NamedTuple


class Member(NamedTuple):
    kind: str
    """The format of the code, such as "host", "ptx" or "hsaco"."""
    arch: str
    """The architecture with its features, as the vendor spells it."""
    kernels: tuple[str, ...]
    data: memoryview

    def __repr__(self) -> str:
        return f"Member(kind={self.kind!r}, arch={self.arch!r}, kernels={self.kernels!r})"
