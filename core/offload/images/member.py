"""What reading an image gives: members, which are code, and parts, which are still to be read."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from offload.errors import printable
from offload.images.origin import Origin

Contents = memoryview | Callable[[], memoryview]
"""Bytes, or a function that unpacks them when they are needed."""

UNLAUNCHABLE = "unlaunchable"
"""The detail that says why a member, though it is listed, runs nowhere."""


class Argument(NamedTuple):
    """One of a kernel's parameters."""

    size: int
    kind: str = "bytes"
    """All that the image tells: "bytes" (anything), "value" (no pointer), "word" (a pointer or an
    integer), "integer", "float", "pointer" or "shared" (a pointer to dynamic shared memory)."""
    offset: int | None = None
    """Where it lies among the packed arguments, if the image says."""

    def __str__(self) -> str:
        if self.kind in ("pointer", "shared"):
            return self.kind
        name = {"integer": "int", "word": "int", "float": "float"}.get(self.kind)
        return f"{name}{8 * self.size}" if name else f"{self.size} bytes"


Kernels = Mapping[str, tuple[Argument, ...] | None]
"""Each kernel's parameters, or None where the image does not list them."""


class Member:
    """One piece of device code. Only its header is read until its kernels or data are needed."""

    def __init__(
        self,
        kind: str,
        arch: str,
        kernels: Iterable[str] | Kernels | Callable[[memoryview], Kernels],
        data: Contents,
        *,
        details: Mapping[str, str] = MappingProxyType({}),
        unit: Hashable = None,
    ) -> None:
        self.kind = kind
        """The format of the code, such as "host", "ptx" or "hsaco"."""
        self.arch = printable(arch)
        """The architecture with its features, as the vendor spells it."""
        self.details = details
        """What else the image says of it, such as the version of its format."""
        self.unit = unit
        """Equal among members that hold the same translation unit. None if that is not known."""
        self.origin = Origin()
        self._data = data
        self._kernels = (
            kernels if callable(kernels) or isinstance(kernels, Mapping) else dict.fromkeys(kernels)
        )

    @property
    def data(self) -> memoryview:
        with self.origin.reading():
            return self._data() if callable(self._data) else self._data

    @property
    def parameters(self) -> Kernels:
        """For each kernel, its parameters, or None where the image does not list them."""
        if callable(read := self._kernels):
            data = self.data
            with self.origin.reading():
                read = self._kernels = read(data)
        return read

    @property
    def kernels(self) -> tuple[str, ...]:
        """The names, as the image spells them."""
        return tuple(sorted(self.parameters))

    def __repr__(self) -> str:
        return f"<Member {self.kind} {self.arch}>"


class Part(NamedTuple):
    """Something inside a container. The core reads it in turn, by its own claims."""

    data: Contents
    strings: Mapping[str, str] = MappingProxyType({})
    """What the container declares, such as "triple", "arch" and "producer"."""
    unit: Hashable = None
    """As for a Member."""
    optional: bool = False
    """Whether to pass over it if it holds no device code."""


def rename_kernels(member: Member, names: Iterable[str]) -> None:
    member._kernels = dict.fromkeys(names)
