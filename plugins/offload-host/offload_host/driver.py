"""The host's driver. Its streams are synchronous; the core gives each queue a thread."""

import ctypes
import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import offload
from offload import system
from offload.backend import (
    DeviceDescription,
    Driver,
    Grid,
    Member,
    Memory,
    Pointer,
    Settings,
    Stream,
    is_python_kernel,
)
from offload.backend.in_process import KernelContext, Meter, Traffic, threads_by_label
from offload.backend.loader import Library
from offload.backend.probing import usable_cpus
from offload.backend.target import ENTRY
from offload.errors import BackendError
from offload_host import abi, cpu, skewing
from offload_host.chains import Chain
from offload_host.foreign import CFunction, SharedObject
from offload_host.graph import HostGraph, can_skew
from offload_host.kernel import (
    HostKernel,
    TunerMaker,
    Work,
    address_of,
    failure,
    header,
    pack_arguments,
)
from offload_host.meter import HostMeter
from offload_host.pool import Pool, holding_gil
from offload_host.runtime import adopt_parts, cached_part, digest_of, load_part
from offload_host.target import HostTarget
from offload_host.tuning.recipe import Recipe, split_recipe

if TYPE_CHECKING:
    from offload_host.tuning.fusions import Fusion

_ALIGNMENT = 64
_MOST_FUSIONS = 64
_GRAINS_WORTH_COMPILING_FOR = 1000
_BYTES_WORTH_RELEASING_GIL = 1 << 18
"""Less is copied sooner than a thread that has lost the GIL is woken."""
_move_holding_gil = holding_gil("memmove", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_ENTRY = ctypes.CFUNCTYPE(
    ctypes.c_int64,
    ctypes.c_char_p,
    ctypes.c_int64,
    ctypes.c_int64,
    ctypes.c_char_p,
    ctypes.c_void_p,
)
_runner = functools.cache(ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4))
_MESSENGER = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64)


class HostDriver(Driver):
    survives_fork = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._level = cpu.default_level()
        self._threads = threads_by_label(settings.threads)

    def devices(self) -> Sequence[DeviceDescription]:
        whole = DeviceDescription(cpu.model_name(), "cpu", self._level.arch, system.memory_bytes())
        details = {
            "vendor": cpu.vendor(),
            "driver_version": offload.__version__,
            "cpu_level": self._level.name,
            "vector_bits": self._level.vector_bits,
        }
        return [
            whole._replace(label=label, named_only=bool(label), details={"threads": n, **details})
            for label, n in self._threads.items()
        ]

    def open(self, index: int) -> KernelContext:
        target = HostTarget(self._level, cpu.levels().values())
        return HostContext(target, [*self._threads.values()][index], self._settings)


class _Kernels(Library):
    recipe: Recipe | None = None
    make_tuner: TunerMaker | None = None
    digest: Callable[[], str] = str


class HostContext(KernelContext):
    memory_kinds = frozenset({"device", "pinned", "managed"})
    shares_host_memory = True

    def __init__(self, target: HostTarget, threads: int, settings: Settings) -> None:
        self.target = target
        self._threads = threads
        self._cache, self._tunes = settings.cache, settings.tune
        self._pools: list[Pool] = []
        self._fusions: dict[Chain, Fusion] = {}
        self._grains_without_pool = 0.0

    def allocate(self, size: int, kind: str) -> Memory:
        if size > 2 * system.memory_bytes():  # the system may promise it, and then kill the process
            raise MemoryError
        block = np.empty(size + _ALIGNMENT, np.uint8)  # NumPy asks for huge pages
        address = block.ctypes.data
        return Memory(block, address + -address % _ALIGNMENT)

    def release(self, memory: Memory) -> None:
        """NumPy frees the block when the last array that was exported from it is gone."""

    def load(self, member: Member) -> _Kernels | SharedObject:
        if not is_python_kernel(member):
            return SharedObject(member)
        adopt_parts(member.details)
        return self._load_kernels(bytes(member.data))

    def _load_kernels(self, data: bytes) -> _Kernels:
        code, recipe = split_recipe(data)
        library = _Kernels(code)
        library.recipe, library.digest = recipe, functools.partial(digest_of, data)
        if recipe is not None and self._tunes:
            library.make_tuner = functools.partial(self._tuner, data, recipe)
        return library

    def find_kernel(self, module: _Kernels | SharedObject, name: str) -> HostKernel | CFunction:
        if isinstance(module, SharedObject):
            return module.function(name)
        return HostKernel(module, name, module.recipe, module.make_tuner, module.digest)

    def find_variable(self, module: _Kernels | SharedObject, name: str) -> tuple[Memory, int]:
        if not isinstance(module, SharedObject):
            raise LookupError(name)
        return module.variable(name)

    def create_stream(self) -> Stream:
        return HostStream(self)

    def variable_names(self, module: _Kernels | SharedObject) -> Sequence[str]:
        return list(module.variables) if isinstance(module, SharedObject) else ()

    def resident_groups(self, kernel: Any, group_size: int, shared_bytes: int) -> int:
        return 1

    def begin_capture(self) -> Stream | None:
        try:
            return self._graph()
        except (BackendError, ImportError):  # an old fat image, with no compiler installed
            return None

    def direct_calls(self, kernel: HostKernel) -> Callable[[Grid], bytes | None]:
        return kernel.direct_calls(self._threads, self._pools)

    def fate(self, kernel: HostKernel, grid: Grid, arguments: Sequence[Any]) -> Hashable | None:
        sweep = kernel.sweep(grid, words := pack_arguments(arguments), self._threads)
        if sweep is None or not skewing.is_large(sweep, self._threads):
            return None
        return kernel.fate(grid, words) if can_skew(load_part("replay", self._cache)) else None

    def together(self, launches: Sequence[tuple[Any, Grid, Sequence[Any]]]) -> Callable[[], None]:
        graph = self._graph(cannot_fail=True)
        for launch in launches:
            graph.launch(*launch)
        return graph.end_capture().run_once

    def meter(self, kernel: HostKernel, traffic: Sequence[Traffic]) -> Meter:
        kernel.meter = kernel.meter or HostMeter(load_part("meter", self._cache), traffic)
        kernel.meter.is_on = True
        return kernel.meter

    def failure(self, status: int, report: bytes) -> BaseException:
        return failure(status, report)

    def core(self) -> threading.BoundedSemaphore:
        return _cores

    def run(self, kernel: HostKernel, grid: Grid, arguments: bytes) -> None:
        work = kernel.work(grid, self._threads)
        fault = ctypes.create_string_buffer(abi.FAULT_WORDS * abi.WORD)
        if self._pools or self._is_pool_worthwhile(work):
            pool = self._pool()
            run, first = pool.entry if work.units < work.grain else kernel.entry_on(pool)
            status = _runner(run)(first, work.pack(), arguments, fault)
        else:
            status = _ENTRY(work.entry)(arguments, 0, work.units, fault, None)
        if status != abi.DONE:
            raise failure(status, fault.raw)

    def close(self) -> None:
        for pool in self._pools:
            pool.stop()

    def _is_pool_worthwhile(self, work: Work) -> bool:
        """Brief launches do without, until they add up to the time that it takes to compile."""
        self._grains_without_pool += work.units / work.grain
        is_brief = work.grain > 1 and self._grains_without_pool < _GRAINS_WORTH_COMPILING_FOR
        return not is_brief or work.scratch_size > 0 or bool(cached_part("pool", self._cache))

    def _tuner(self, data: bytes, recipe: Recipe, pool: Pool) -> Any:
        from offload_host.tuning.tuner import Tuner

        try:
            return Tuner(digest_of(data), recipe, pool, self._threads, self._cache)
        except LookupError:  # the pool came with an earlier release's image
            return None

    def _graph(self, *, cannot_fail: bool = False) -> HostGraph:
        pool, replay = self._pool(), load_part("replay", self._cache)
        fusion_of = self._fusion_of if self._tunes else None
        return HostGraph(replay, self.direct_calls, pool, self._threads, fusion_of, cannot_fail)

    def _fusion_of(self, chain: Chain) -> "Fusion":
        from offload_host.tuning.fusions import fusion_of

        if (found := self._fusions.get(chain)) is None:
            if len(self._fusions) >= _MOST_FUSIONS:
                self._fusions.clear()
            found = self._fusions[chain] = fusion_of(chain, self._load_fused, self._cache)
        return found

    def _load_fused(self, data: bytes) -> Any:
        return self.find_kernel(self._load_kernels(data), ENTRY)

    def _pool(self) -> Pool:
        if not self._pools:  # threads that race here all use the first; the others start nothing
            self._pools.append(Pool(load_part("pool", self._cache), self._threads))
        return self._pools[0]


class HostStream(Stream):
    def __init__(self, context: HostContext) -> None:
        self._context = context

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        _move(address_of(destination), host_address, size)

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        _move(host_address, address_of(source), size)

    def launch(self, kernel: HostKernel | CFunction, grid: Grid, arguments: Sequence[Any]) -> None:
        if isinstance(kernel, CFunction):
            kernel(arguments)
            return
        messenger, callback = 0, None
        if arguments and callable(deliver := arguments[-1]):
            callback = _MESSENGER(lambda site, words, count: deliver(site, words[:count]))
            messenger, arguments = ctypes.cast(callback, ctypes.c_void_p).value or 0, arguments[:-1]
        words = header(grid, messenger) + pack_arguments(arguments)
        with _cores:
            self._context.run(kernel, grid, words)

    def launch_graph(self, graph: HostGraph) -> None:
        graph.run()


def _renew_cores() -> None:
    global _cores
    _cores = threading.BoundedSemaphore(max(usable_cpus(), 2))


_cores: threading.BoundedSemaphore
"""However many queues there are, only so many run a kernel at once."""
_renew_cores()
system.at_fork(after_in_child=_renew_cores)


def _move(destination: int, source: int, size: int) -> None:
    move = _move_holding_gil if size < _BYTES_WORTH_RELEASING_GIL else ctypes.memmove
    move(destination, source, size)
