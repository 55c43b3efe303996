"""What a plugin's driver implements: Driver → Context → Stream. Any thread may call any method."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple


class Unavailable(Exception):
    """The driver or the hardware is not there. The message says which."""


class Fault(Exception):
    """A check failed in a compiled Python kernel. The core knows what each site means."""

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


class Memory(NamedTuple):
    handle: Any
    """The driver's own. Arrays exported to other libraries keep it alive, even past `release`."""
    host_address: int | None = None
    """Where the host can read and write it directly, if it can."""


class Pointer(NamedTuple):
    memory: Memory
    offset: int


class Grid(NamedTuple):
    shape: tuple[int, ...]
    """Work-items along each axis. The last varies fastest."""
    group: tuple[int, ...] | None


class Stream(ABC):
    """Runs each operation before returning. The core makes a queue of it with a thread."""

    @abstractmethod
    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        """Must: copy bytes from the host."""

    @abstractmethod
    def read(self, host_address: int, source: Pointer, size: int) -> None:
        """Must: copy bytes to the host."""

    @abstractmethod
    def launch(self, kernel: Any, grid: Grid, arguments: Sequence[Any]) -> None:
        """Must: run a kernel from `find_kernel`, on Pointers, NumPy scalars and 64-bit ints."""

    def copy(self, destination: Pointer, source: Pointer, size: int) -> bool:
        """May: copy within the device, with no overlap. False leaves it to the core."""
        return False

    def fill(self, destination: Pointer, pattern: bytes, count: int) -> bool:
        """May: repeat a pattern. False leaves it to the core."""
        return False

    def close(self) -> None:  # noqa: B027
        """May: free the stream. Its work has ended."""


class AsynchronousStream(Stream):
    """Returns at once and runs its operations in order."""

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

    def seconds_between(self, first: Any, second: Any) -> float | None:
        """May: the time between two reached markers. None if it cannot be measured."""
        return None


class Context(ABC):
    """One device in use."""

    memory_kinds: frozenset[str] = frozenset({"device"})
    """Which of "device", "pinned" and "managed" `allocate` takes."""

    @abstractmethod
    def allocate(self, size: int, kind: str) -> Memory:
        """Must: memory aligned to 64 bytes or more, or raise MemoryError."""

    @abstractmethod
    def release(self, memory: Memory) -> None:
        """Must: free memory that no work uses any more."""

    @abstractmethod
    def load(self, code: bytes) -> Any:
        """Must: a module from finished code. It is dropped when no kernel needs it."""

    @abstractmethod
    def find_kernel(self, module: Any, name: str) -> Any:
        """Must: a kernel for `Stream.launch`, or raise LookupError."""

    @abstractmethod
    def create_stream(self) -> Stream:
        """Must: a new stream."""

    def close(self) -> None:  # noqa: B027
        """May: free the context. Its streams are closed and its memory is released."""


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

    def close(self) -> None:  # noqa: B027
        """May: undo the initialisation. The contexts are closed."""
