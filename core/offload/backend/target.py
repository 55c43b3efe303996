"""How Python kernels are compiled and called.

The versioned contract is `LlvmTarget`, with `LlvmDialect` and `LlvmModule`; `PrinterTarget`, with
`offload.backend.lowered`; and `is_python_kernel`.
`Target` is what the compiler makes of one. A plugin that derives from it, or from
`offload_compiler.gpu.GpuTarget`, sees the compiler's own types, which may change.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from offload.errors import CompileError
from offload.images.fat import SIGNATURES
from offload.images.member import Member

if TYPE_CHECKING:
    import numpy as np

    from offload.backend import lowered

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

    dtype: "np.dtype[np.generic]"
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


Options = Mapping[str, object]
"""What a kernel or a build gives this backend."""

Facts = Mapping[str, Mapping[str, object]]
"""For each kernel, what its launch or its report must know. It is stored as JSON."""

Convention = Literal["direct", "device"]
"""How a kernel is called: with all of its arguments, raising `Fault`; or as `gpu_abi` says."""

Measure = Callable[[bytes], Facts]
"""Gives what each kernel in some finished code takes of the device."""


class LlvmDialect(NamedTuple):
    """How a device spells things in LLVM IR. Global memory is address space 1, and shared is 3."""

    triple: str
    prelude: str
    """LLVM IR that defines `@offload.local_id`, `.group_id` and `.barrier`; and unless the device
    lacks subgroups, `.lane_id`, `.subgroup_size`, `.shuffle` and `.ballot`."""
    data_layout: str = ""
    kernel_convention: str = ""
    stack_space: int = 0
    constant_space: int = 1
    device_scope: str = ""
    group_scope: str = ""
    """The `syncscope` of atomics on global memory, and on shared. Empty is the whole system."""
    converts_float16: bool = False
    adds_floats_atomically: bool = False
    """Without these, the IR does the same with integers."""


class LlvmModule(NamedTuple):
    text: str
    """Verified but not optimised, with the prelude linked in."""
    kernels: tuple[str, ...]
    """The symbols that `Context.find_kernel` will be asked for."""


class _PluginTarget:
    kind: str
    """Must: what `Member.kind` calls its code."""

    def __init__(self, arch: str) -> None:
        self.arch = arch

    def identity(self, options: Options) -> str:
        """Should: all that decides the code beyond the plugin's source. Refuses bad options."""
        if options:
            raise CompileError(f"{self.arch} takes no options; leave out {', '.join(options)}")
        return self.arch


class PrinterTarget(_PluginTarget, ABC):
    """The compiler for one architecture, which prints lowered kernels with no LLVM.

    Its driver's context must say that it `has_addresses`.
    """

    triple: str
    """Must: what a fat image says that its code is for."""
    lacks: frozenset[str] = frozenset()
    """Should: what of `lowered.EMULATED` it is not to be given."""

    @abstractmethod
    def emit(self, module: "lowered.Module", options: Options) -> bytes:
        """Must: code for `Context.load`, or raise CompileError."""

    def assembly(self, module: "lowered.Module", options: Options) -> str:
        """May: the same code as text, for `inspect`."""
        return ""

    def lesser(self) -> Sequence["PrinterTarget"]:
        """May: targets that lack more and more. A fat image also gets the code that they need."""
        return ()


class LlvmTarget(_PluginTarget, ABC):
    """The compiler for one architecture. It must pickle, since it may run in another process."""

    dialect: LlvmDialect
    """Must."""

    @abstractmethod
    def emit(self, module: LlvmModule, options: Options) -> bytes:
        """Must: code for `Context.load`, or raise CompileError."""

    def assembly(self, module: LlvmModule, options: Options) -> str:
        """May: the same code as text, for `inspect`."""
        return ""

    def finish_bitcode(self, member: Member) -> bytes:
        """May: code from another compiler's bitcode."""
        raise CompileError(f"{self.arch} has no compiler for bitcode")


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
    def identity(self, options: Options) -> str:
        """All that decides the code, for the cache's key. Refuses bad options."""

    @abstractmethod
    def compile(self, kernels: Mapping[str, object], options: Options) -> Compiled:
        """One module with all the kernels."""

    @abstractmethod
    def stages(self, kernel: object, options: Options) -> dict[str, str]:
        """The same compilation as text: "llvm" and "assembly"."""

    @abstractmethod
    def convention(self, facts: Mapping[str, object]) -> Convention:
        """How to call the kernel that has these facts."""

    def symbol(self, name: str) -> str:
        """What to call a kernel in a fat image, where it must not meet a library's names."""
        return f"offload_{name}"

    @abstractmethod
    def lower(self, kernels: Mapping[str, object], options: Options) -> tuple[object, Facts]:
        """The part of a build that all of a backend's targets share, and the kernels' facts."""

    @abstractmethod
    def package(self, lowered: object, options: Options) -> list[Packed]:
        """This target's members. Several targets may run this at once, on threads."""

    def finish_bitcode(self, member: Member) -> bytes:
        """This target's code for a member of LLVM bitcode."""
        raise CompileError(f"{self.arch} has no compiler for bitcode")

    def package_ir(self, lowered: object) -> list[Packed]:
        """A member from which the backend's other targets can be finished."""
        return []

    @abstractmethod
    def explain(self, kernels: Mapping[str, object], options: Options, measure: Measure) -> Facts:
        """What `offload report` says of each kernel."""

    def compile_native(self, module: str) -> bytes:
        """A library of the functions that a module exports, to load into this process."""
        raise CompileError(f"code for {self.arch} cannot be loaded into this process")

    def explain_bitcode(self, member: Member) -> Facts:
        """What `offload report` says of each kernel, beside the figures of its finished code."""
        return {}

    @abstractmethod
    def resources(self, member: Member) -> Facts:
        """What each kernel of a finished member takes, by its symbol, for `offload report`."""


def alignment_of(dtype: "np.dtype[np.generic]") -> int | None:
    """What an element's address must be a multiple of on a GPU. None for a packed record."""
    if not dtype.fields:
        part = dtype.base.itemsize // (2 if dtype.base.kind == "c" else 1)
        return alignment_of(dtype.base) if dtype.base.fields else part
    needs = [(alignment_of(field), offset) for field, offset, *_ in dtype.fields.values()]
    if any(not need or offset % need or dtype.itemsize % need for need, offset in needs):
        return None
    return max(need or 1 for need, _ in needs)
