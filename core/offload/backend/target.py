"""How Python kernels are compiled and called.

Of all this, the versioned contract has only `is_python_kernel`. A GPU's plugin derives its own from
`offload_compiler.gpu.GpuTarget`; only the host's, which ships with the core, reads the typed IR.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from offload.errors import CompileError
from offload.images.fat import SIGNATURES
from offload.images.member import Member

if TYPE_CHECKING:
    import numpy as np

ENTRY = "kernel"
"""The name under which `find_kernel` finds a compiled Python kernel."""

SMALL = 1 << 30
"""Knowing that a number is within this of zero lets vectors of indices be 32 bits wide."""

LARGEST_GROUP = 1024

MISSING = object()
"""What a guard expects of a key that is not in its dictionary."""


def python_kernel(kind: str, arch: str, code: bytes, name: str = ENTRY) -> Member:
    """A compiled Python kernel as `Context.load` takes it."""
    return Member(kind, arch, [name], memoryview(code), details={SIGNATURES: ""})


def is_python_kernel(member: Member) -> bool:
    return SIGNATURES in member.details


class LoadedFunction(Member):
    """A C function that is in this process already."""

    address: int
    owner: object


class Parameter(NamedTuple):
    """What compiled code assumes of one scalar or array argument."""

    dtype: "np.dtype[Any]"
    rank: int | None = None
    """None for a scalar. An array is passed as its pointer, its shape and its byte strides."""
    weak: bool = False
    """Whether it is one of Python's own numbers."""
    unit_stride: bool = False
    """Whether neighbours along the last axis are neighbours in memory."""
    small: bool = False
    """Whether a Python int, or each of an array's extents, is within SMALL of zero."""
    becomes: "tuple[np.dtype[Any], bool] | None" = None
    """The dtype, and its weakness, that an annotation converts a scalar to."""


class GridKind(NamedTuple):
    """What compiled code assumes of the grid."""

    rank: int
    group: tuple[int, ...] | None
    """Zeros stand for any group of up to LARGEST_GROUP, whose size then comes with the launch."""
    small: bool
    """Whether every axis has at most SMALL work-items."""

    @property
    def fixed_group(self) -> tuple[int, ...] | None:
        return self.group if self.group and self.group[0] else None


class Guard(NamedTuple):
    """Holds while `holder[key]`, or `getattr(holder, key)`, is the very object `expected`."""

    holder: Any
    key: str
    expected: Any
    is_item: bool


Facts = Mapping[str, dict[str, Any]]
"""For each kernel, what its launch must know. It is stored as JSON."""

Measure = Callable[[bytes], Facts]
"""Gives what each kernel in some finished code takes of the device."""


class Compiled(NamedTuple):
    kind: str
    code: bytes
    """For `Context.load`."""
    facts: Facts


class Packed(NamedTuple):
    """A member for a fat image."""

    kind: str
    arch: str
    code: bytes
    strings: Mapping[str, str] = MappingProxyType({})


class Target(ABC):
    """The compiler for one architecture. Kernels come by name, as the front end analysed them."""

    arch: str
    triple: str
    largest_shared: int = 0
    """In bytes. A build lowers its kernels for the target that has the least."""
    keeps_every_variant = True
    """Whether stripping an image keeps all the members for this architecture, or only the best."""

    @abstractmethod
    def identity(self, options: Mapping[str, Any]) -> str:
        """All that decides the code, for the cache's key. Refuses bad options."""

    @abstractmethod
    def compile(self, kernels: Mapping[str, Any], options: Mapping[str, Any]) -> Compiled:
        """One module with all the kernels."""

    @abstractmethod
    def stages(self, kernel: Any, options: Mapping[str, Any]) -> dict[str, str]:
        """The same compilation as text: "llvm" and "assembly"."""

    def symbol(self, name: str) -> str:
        """What to call a kernel in a fat image, where it must not meet a library's names."""
        return f"offload_{name}"

    @abstractmethod
    def lower(self, kernels: Mapping[str, Any], options: Mapping[str, Any]) -> tuple[Any, Facts]:
        """The part of a build that all of a backend's targets share, and the kernels' facts."""

    @abstractmethod
    def package(self, lowered: Any, options: Mapping[str, Any]) -> list[Packed]:
        """This target's members. Several targets may run this at once, on threads."""

    def finish_bitcode(self, member: Member) -> bytes:
        """This target's code for a member of LLVM bitcode."""
        raise CompileError(f"{self.arch} has no compiler for bitcode")

    def package_ir(self, lowered: Any) -> list[Packed]:
        """A member from which the backend's other targets can be finished."""
        return []

    def explain(
        self, kernels: Mapping[str, Any], options: Mapping[str, Any], measure: Measure
    ) -> Facts:
        """What `offload report` says of each kernel."""
        return {name: self.vectorisation(kernel, options) for name, kernel in kernels.items()}

    def vectorisation(self, kernel: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        """The lanes in a vector, and the lines that do not suit vectors."""
        return {}

    def explain_bitcode(self, member: Member) -> Facts:
        """What `offload report` says of each kernel, beside the figures of its finished code."""
        return {}

    @abstractmethod
    def resources(self, member: Member) -> dict[str, dict[str, Any]]:
        """What each kernel of a finished member takes, by its symbol, for `offload report`."""


def alignment_of(dtype: "np.dtype[Any]") -> int | None:
    """What an element's address must be a multiple of on a GPU. None for a packed record."""
    if not dtype.fields:
        return dtype.base.itemsize if not dtype.base.fields else alignment_of(dtype.base)
    needs = [(alignment_of(field), offset) for field, offset, *_ in dtype.fields.values()]
    if any(not need or offset % need or dtype.itemsize % need for need, offset in needs):
        return None
    return max(need or 1 for need, _ in needs)
