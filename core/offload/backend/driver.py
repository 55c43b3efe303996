"""What a plugin's driver implements: Driver → Context → Stream. Any thread may call any method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from offload.images.member import Member


class Unavailable(Exception):
    """The driver or the hardware is not there. The message says which."""


class Fault(Exception):
    """A check failed in a compiled Python kernel. The core knows what each site means."""

    launch = 0
    """In a graph, which of its launches it was."""

    def __init__(self, site: int, values: Sequence[int]) -> None:
        super().__init__(site, values)
        self.site = site
        self.values = values


class DeviceDescription(NamedTuple):
    name: str
    kind: str
    arch: str
    memory_bytes: int
    max_group_size: int = 1024
    label: str | None = None
    """What selects the device after the backend's name, as in `host:serial`."""
    named_only: bool = False
    """Whether only its label selects it."""
    identity: str | None = None
    """The same for one card under every backend: its PCI address, for instance."""
    details: Mapping[str, object] = MappingProxyType({})
    """Further entries for `Device.info`."""
    max_group_shape: tuple[int, int, int] = (1024, 1024, 1024)
    """Along each axis. As everywhere, the last varies fastest."""
    max_group_counts: tuple[int, int, int] = (1 << 56,) * 3
    max_work_items: int = 1 << 56
    """Along one axis of a launch."""
    max_shared_bytes: int = 1 << 20
    lacks: frozenset[str] = frozenset()
    """Any of "float64", "int64 atomics", "subgroups", "exact float32", "float32 subnormals" and
    "infinities and nan"; and whatever else its PrinterTarget lacks."""


class Memory(NamedTuple):
    handle: Any
    """The driver's own. Arrays exported to other libraries keep it alive, even past `release`."""
    host_address: int | None = None
    """Where the host can read and write it directly, if it can."""
    read_only: bool = False


class Pointer(NamedTuple):
    memory: Memory
    offset: int
    size: int = 0
    """Of the array that starts there. Given only for the arguments of foreign kernels."""


class Grid(NamedTuple):
    shape: tuple[int, ...]
    """Work-items along each axis. The last varies fastest."""
    group: tuple[int, ...] | None
    """None only for a context that shares the host's memory. Others get whole groups."""
    shared_bytes: int = 0

    @property
    def group_counts(self) -> tuple[int, ...]:
        sizes = self.group or (1,) * len(self.shape)
        return tuple(-(-extent // size) for extent, size in zip(self.shape, sizes, strict=True))


class Borrowed(NamedTuple):
    """Another library's array."""

    pointer: Pointer
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    owner: object
    """Kept alive while the array is in use."""
    ready: Any = None
    """A marker that is reached when the library's pending work on the array has ended."""
    find_stream: "Callable[[], AsynchronousStream] | None" = None
    """Gives the stream on which the library would now queue work on the array."""


class DirectLaunch(NamedTuple):
    """A launch as calls of C functions, given by their addresses, that return 0 on success."""

    launch: int
    """Takes the nine `leading` words, an array of pointers to the parameters, and a null."""
    get_current: int
    """Stores the calling thread's context or device at the address that it is given."""
    set_current: int
    current: int
    """What must be current for the launch."""
    leading: tuple[int, ...]


class DirectEnqueue(NamedTuple):
    """The same in OpenCL's manner. A pointer is its Memory's `handle.int_ptr`, then an offset."""

    set_argument: int
    enqueue: int
    flush: int
    queue: int
    kernel: int
    """One that nothing else gives arguments to."""
    owner: object
    """Keeps it alive."""


DirectCall = Callable[[bytes], None]
"""The same as a function of the parameters: a word of 8 bytes each, with an address for a pointer.
It needs a context that `has_addresses`, and has no `dlpack_device`."""


class Stream(ABC):
    """Runs each operation before returning. The core makes a queue of it with a thread."""

    handle: Any = None
    """May: what the vendor's own library calls this stream."""
    has_direct_launch = False
    """May, for an AsynchronousStream. A DirectLaunch needs the context's `dlpack_device`."""

    @abstractmethod
    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        """Must: copy bytes from the host."""

    @abstractmethod
    def read(self, host_address: int, source: Pointer, size: int) -> None:
        """Must: copy bytes to the host."""

    @abstractmethod
    def launch(self, kernel: Any, grid: Grid, arguments: Sequence[Any]) -> None:
        """Must: run a kernel from `find_kernel`, on Pointers, NumPy scalars and 64-bit ints.

        None is a null pointer. Raise LaunchError if the device refuses the launch.
        """

    def direct_launch(self, kernel: Any, grid: Grid) -> DirectLaunch | DirectEnqueue | DirectCall:
        """Must, with `has_direct_launch`: how native code can repeat a launch on this stream."""
        raise NotImplementedError

    def launch_cooperative(self, kernel: Any, grid: Grid, arguments: Sequence[Any]) -> None:
        """Must, with `has_cooperative_launch`: `launch`, with all the groups resident at once."""
        raise NotImplementedError

    def end_capture(self) -> Any:
        """Must, for a stream from `begin_capture`: the graph. It is dropped when unused."""
        raise NotImplementedError

    def launch_graph(self, graph: Any) -> None:
        """Must, with `begin_capture`: run all that was recorded, in order."""
        raise NotImplementedError

    def prefetch(self, first: Pointer, size: int, to_host: bool) -> None:  # noqa: B027
        """May: move managed memory to this stream's device, or to the host."""

    def copy(self, destination: Pointer, source: Pointer, size: int) -> bool:
        """Should: copy within the device, with no overlap. False leaves it to the core."""
        return False

    def fill(self, destination: Pointer, pattern: bytes, count: int) -> bool:
        """Should: repeat a pattern. False leaves it to the core."""
        return False

    def write_rows(
        self, first: Pointer, pitch: int, host_address: int, size: int, count: int
    ) -> bool:
        """Should: `write` rows that are dense on the host and `pitch` bytes apart on the device."""
        return False

    def close(self) -> None:  # noqa: B027
        """Should: free the stream. Its work has ended."""


class AsynchronousStream(Stream):
    """Returns at once and runs its operations in order."""

    context: Any = None
    """Must, with `consumer_stream` or `find_stream`: equal where streams can share markers."""

    @abstractmethod
    def record(self) -> Any:
        """Must: a marker for the work so far."""

    @abstractmethod
    def wait(self, marker: Any) -> None:
        """Must: hold later work until a marker from a stream of this context is reached."""

    @abstractmethod
    def done(self, marker: Any) -> bool:
        """Must: whether the marker is reached, without blocking."""

    @abstractmethod
    def synchronize(self, marker: Any) -> None:
        """Must: block until the marker is reached."""

    def finish(self) -> None:
        """May: block until all the work so far has ended, if that is cheaper with no marker."""
        self.synchronize(self.record())

    def seconds_between(self, first: Any, second: Any) -> float | None:
        """May: the time between two reached markers. None if it cannot be measured."""
        return None


class Context(ABC):
    """One device in use."""

    memory_kinds: frozenset[str] = frozenset({"device"})
    """Which of "device", "pinned" and "managed" `allocate` takes."""
    shares_host_memory = False
    """Whether kernels run in place on any memory of the host. Else the core copies it over."""
    copies_between_devices = False
    """Whether `Stream.copy` takes the memory of the backend's other devices too."""
    has_cooperative_launch = False
    """Whether a kernel may synchronise its whole grid. It needs `resident_groups`."""
    has_addresses = False
    """Whether each Memory's handle is an int, the address by which kernels reach it."""
    compiles_each_group = False
    """Whether a kernel is compiled again for each size of group. The core then chooses few."""
    handle: Any = None
    """May: what the vendor's own library calls this context."""
    dlpack_device: tuple[int, int] | None = None
    """May: DLPack's type and number for the device, if each Memory's handle is an address."""

    @abstractmethod
    def allocate(self, size: int, kind: str) -> Memory:
        """Must: memory aligned to 64 bytes or more, or raise MemoryError."""

    @abstractmethod
    def release(self, memory: Memory) -> None:
        """Must: free memory that no work uses any more."""

    @abstractmethod
    def load(self, member: Member) -> Any:
        """Must: a module from finished code, or raise ImageError. It is dropped when unused."""

    @abstractmethod
    def find_kernel(self, module: Any, name: str) -> Any:
        """Must: a kernel for `Stream.launch`, or raise LookupError."""

    @abstractmethod
    def create_stream(self) -> Stream:
        """Must: a new stream."""

    def describe(self, listed: DeviceDescription) -> DeviceDescription:
        """May: the device's description, with what only running code on it has shown."""
        return listed

    def required_group(self, kernel: Any) -> tuple[int, int, int] | None:
        """May: the one group that a foreign kernel runs in. The last axis varies fastest."""
        return None

    def find_variable(self, module: Any, name: str) -> tuple[Memory, int]:
        """May: a global variable and its size, or raise LookupError."""
        raise LookupError(name)

    def variable_names(self, module: Any) -> Sequence[str]:
        """Should, with `find_variable`: the names to try it with."""
        return ()

    def begin_capture(self) -> Stream | None:
        """May: a stream that records launches, copies and fills, and runs none.

        What it cannot record gives False or NotImplementedError, and is replayed by the core.
        """
        return None

    def pin(self, host_address: int, size: int) -> bool:
        """May: lock the host's memory, so that copies of it are asynchronous. Says if it did."""
        return False

    def unpin(self, host_address: int) -> None:  # noqa: B027
        """Must, with `pin`: undo it. No work uses the memory any more."""

    def resident_groups(self, kernel: Any, group_size: int, shared_bytes: int) -> int | None:
        """May: how many such groups a compute unit runs at once."""
        return None

    def group_sizes(self, kernel: Any, shared_bytes: int) -> tuple[int, int] | None:
        """Should: the group size that best fills the device with this kernel, and the largest."""
        return None

    def borrow(self, array: Any) -> Borrowed:
        """Must, with `Driver.locate`: another library's array, with no copy."""
        raise NotImplementedError

    def borrow_stream(self, stream: Any) -> Stream | None:
        """May: another library's stream, which is never destroyed here. None if it is not one."""
        return None

    def consumer_stream(self, stream: int | None) -> AsynchronousStream | None:
        """Should, with `lend`: the stream that was named to `__dlpack__`, or the default one.

        It is used for as long as the memory lives, when its library may have destroyed it.
        """
        return None

    def lend(self, array: Borrowed) -> Any:
        """May: an array as the vendor's own library takes it."""
        return None

    def close(self) -> None:  # noqa: B027
        """Should: free the context. Its streams are closed and its memory is released."""


class Driver(ABC):
    """One initialised backend. After a shutdown the core asks for a new one."""

    survives_fork = False
    """Whether the driver and its contexts go on working in a forked child."""

    @abstractmethod
    def devices(self) -> Sequence[DeviceDescription]:
        """Must: describe the devices, without creating a context on any."""

    @abstractmethod
    def open(self, index: int) -> Context:
        """Must: create a context. Called at most once for a device, at its first use."""

    def locate(self, array: Any) -> int:
        """Must, with an `adopts` trait: the index of the device that holds a library's array."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Should: undo the initialisation. The contexts are closed."""
