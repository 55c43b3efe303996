"""What differs among GPUs in LLVM IR. A dimension is 0 for the axis that varies fastest."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.gpu.traits import Traits
from offload_compiler.llvm.builder import Builder, Module, Operand, Type

GLOBAL_SPACE, SHARED_SPACE = 1, 3
ROUGHLY = "afn arcp contract"
FLUSHES_SUBNORMALS = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'


class Dialect(Traits, ABC):
    convention: str
    """Of kernels."""
    stack_space = 0
    constant_space = GLOBAL_SPACE
    device_scope: str
    group_scope: str
    """LLVM's names for whom an atomic is atomic to."""
    has_halves = True
    """Whether LLVM converts float16 here."""
    fuses = True
    """Whether the code generator makes an fma of a product and a sum that allow it."""
    fast_attributes: Sequence[str] = ()
    """Of functions in fast math."""
    device_atomics: Sequence[str] = ()
    """With `has_device_atomics`: the metadata that is wrong on any but the device's own memory."""
    points_with_offsets = False
    """Whether a kernel takes each pointer as a buffer and an offset into it."""
    types_pointers = False
    """Whether LLVM guesses what each pointer is to, and fails on a choice between two guesses."""
    names_shared_by_kernel = False
    """Whether the name of a shared variable must start with its kernel's, and a dot."""
    largest_static_shared: int | None = None
    """Past this, shared memory is asked for at the launch."""

    @abstractmethod
    def attributes(self, module: Module, group: Sequence[int] | None, is_chosen: bool) -> list[str]:
        """Of a kernel. `group` is by dimension, if fixed. `is_chosen`: by us, at the launch."""

    @abstractmethod
    def local_id(self, b: Builder, dimension: int) -> Operand: ...

    @abstractmethod
    def group_id(self, b: Builder, dimension: int) -> Operand: ...

    @abstractmethod
    def barrier(self, b: Builder) -> None:
        """It also orders the group's shared and global memory."""

    def fence(self, b: Builder) -> None:
        """Orders the work-item's accesses, as the whole device sees them."""
        b.fence("seq_cst", self.device_scope)

    def load_atomically(self, b: Builder, type: Type, pointer: Operand) -> Operand:
        """Relaxed, at the builder's scope. A plain load might give what a cache has kept."""
        return b.load(type, pointer, "monotonic")

    @abstractmethod
    def lane_id(self, b: Builder) -> Operand: ...

    @abstractmethod
    def subgroup_size(self, b: Builder) -> Operand: ...

    @abstractmethod
    def shuffle(self, b: Builder, value: Operand, lane: Operand, lanes: Operand) -> Operand:
        """Of 32 bits. `lanes` is the mask of those that get here, if it `names_lanes`."""

    @abstractmethod
    def ballot(self, b: Builder, condition: Operand, lanes: Operand) -> Operand:
        """64 bits."""

    def swap(self, b: Builder, value: Operand, distance: int) -> Operand:
        """32 bits from the lane whose number differs by that bit. All of a warp get here."""
        raise NotImplementedError

    def estimate(self, b: Builder, function: str, x: Operand) -> Operand:
        """The hardware's float32 exp2, log2, sin, cos, sqrt or reciprocal."""
        raise NotImplementedError

    def divide_roughly(self, b: Builder, dividend: Operand, divisor: Operand) -> Operand | None:
        """A float32 division in fast math, unless LLVM's flags are enough to ask for it."""
        return None

    def truncate(self, b: Builder, x: Operand, type: ir.Type) -> Operand | None:
        """A float as an integer of 32 or 64 bits, if the hardware saturates as the IR does."""
        return None
