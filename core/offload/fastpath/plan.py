"""From a call that passed every check, what native code must see in another to treat it alike."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from offload.backend import Fault, Grid, gpu_abi
from offload.backend.in_process import KernelContext
from offload.backend.target import MISSING, SMALL, Guard, Parameter
from offload.discovery.adapters import adapter_for
from offload.errors import OffloadError
from offload.fastpath import layout
from offload.fastpath.layout import CHECK, FRONT_WORDS, WORD, record
from offload.launch.arguments import accepted_integers
from offload.launch.signature import (
    COMPLEX,
    Constant,
    contents,
    field_names,
    leaves,
)
from offload.launch.variant import Call
from offload.races.judge import LARGE
from offload.runtime import timing
from offload.runtime.allocator import Allocation
from offload.runtime.array import REGION, Array
from offload.runtime.executable import Executable
from offload.runtime.fault_box import TAG_PER_TICKET
from offload.runtime.gpu_executable import DeviceExecutable
from offload.runtime.prologue import CONSTANT
from offload.runtime.state import DeviceState, Placement, state_of
from offload.runtime.timeline import TASKS_PER_MARKER, Timeline

_POSITIONS = (gpu_abi.SIZE, gpu_abi.GROUP_SIZE, gpu_abi.FIRST_GROUP)
FRONT = [*(f"{name}{axis}" for name in _POSITIONS for axis in range(3)), gpu_abi.FAULT, gpu_abi.TAG]

_ALIGNED, _WRITEABLE = 0x100, 0x400
_GRID = (layout.BINDING.names or ()).index("grid")
_LARGEST = (1 << 63) - 1
_SPARE_WORDS = 32
"""For what comes ahead of the arguments, and what the native code holds besides them."""


class Unsuitable(Exception):
    """Only the general path can launch such a call."""


class Plan:
    """For one signature and way of calling, on any grid of one kind. It holds no array."""

    def __init__(self, call: Call, place: int) -> None:
        self.device, self.executable, self.place = call.on.device, version_of(call), place
        self.epoch = self.device.session.epoch  # first, since the next line raises once it closes
        self.context = self.device.context
        self.direct_call: Any = None
        if isinstance(self.context, KernelContext):
            code = self.executable
            timing.meter(code.subject, self.device, code.handle, code.traffic)
            self.direct_call = self.context.direct_calls(self.executable.handle)
        self._kept: list[object] = []
        self._leaves = leaves(part for _, part in call.variant.signature)
        self._values = enumerate(call.arguments.values)
        self._words = self._writes = 0
        self._bounds = call.found.bounds
        self._itemsizes: dict[int, int] = {}
        self._sign_bits: dict[int, int] = {}
        """Of the arrays and of the integers, by the position of their first word."""
        arguments = list(_arguments(call))
        checks = [check for value, source in arguments for check in self._checks(value, **source)]
        steps = self._steps()
        if max(self._words + len(steps), 3 * len(checks)) + _SPARE_WORDS > layout.MOST_WORDS:
            raise Unsuitable
        if next(self._values, None) is not None:  # a real number was made complex
            raise Unsuitable
        del self._leaves, self._values
        self._kept += [value for value, source in arguments if "default" in source]
        guards, picks = self._guards(call), self._picks()
        objects = _OBJECTS | {"failure": functools.partial(_failure, self.context, self.executable)}
        if timing.is_profiling():
            objects["start_timing"] = functools.partial(_start_timing, self.executable, self.device)
        self.record = record(
            layout.PLAN,
            place=place,
            guards=self._table(guards),
            guard_count=len(guards),
            checks=self._table(checks),
            check_count=len(arguments),
            positional=len(call.args),
            keywords=self._refer(tuple(call.kwargs)) if call.kwargs else 0,
            picks=self._table(picks),
            pick_count=len(picks),
            steps=self._table(steps),
            step_count=len(steps),
            **self._for_judge(call),
            history=self._table([bytes(layout.HISTORY.itemsize)]),
            tag_per_ticket=TAG_PER_TICKET,
            tasks_per_marker=4 * TASKS_PER_MARKER,  # these hold no memory, so can wait longer
            **{name: self._refer(item) for name, item in objects.items()},
        )

    def _refer(self, item: object) -> int:
        self._kept.append(item)
        return id(item)

    def _table(self, rows: list[bytes]) -> int:
        self._kept.append(table := ctypes.create_string_buffer(b"".join(rows)))
        return ctypes.addressof(table)

    def _guards(self, call: Call) -> list[bytes]:
        session = vars(self.device.session)
        guards = [Guard(session, "epoch", self.epoch, is_item=True)]
        if not self.device.driver.survives_fork:
            guards.append(Guard(session, "forked", False, is_item=True))
        guards += [*call.found.guards, *call.arguments.guards]
        if any(guard.is_item and type(guard.holder) is not dict for guard in guards):
            raise Unsuitable
        return [
            layout.pack([*map(self._refer, (holder, sys.intern(key), expected)), is_item])
            for holder, key, expected, is_item in guards
        ]

    def _for_judge(self, call: Call) -> dict[str, int]:
        if (judge := call.found.judge) is None:
            return {}
        arrays = [
            layout.pack([at, rank, self._itemsizes[at], is_written])
            for at, rank, is_written in judge.arrays
        ]
        words = (at for at in judge.words if at not in self._itemsizes)
        # Any verdict may rest on sizes, even those of an array whose elements are never touched.
        rows = [(at, self._sign_bits.get(at, 0), not judge.is_scalar(at)) for at in words]
        inputs = np.array(rows, layout.INPUT)
        admit = functools.partial(_admit, judge, call.found.executable, call.describe, inputs)
        return {
            "arrays": self._table(arrays),
            "array_count": len(arrays),
            "inputs": inputs.ctypes.data,
            "input_count": len(inputs),
            "admitted": self._table([bytes(layout.ADMITTED * WORD)]),
            "admit": self._refer(admit),
            "large": LARGE,
        }

    def _picks(self) -> list[bytes]:
        picks = []
        for source, format in getattr(self.executable, "parameters", ()):
            word = _word(source)
            if format == "P" and self.place == layout.ON_OPENCL_QUEUE:
                picks.append(layout.pack([word * WORD + layout.BUFFERS, WORD]))
            picks.append(layout.pack([word * WORD, 4 if format in "if" else WORD]))
        return picks

    def _steps(self) -> list[bytes]:
        if not isinstance(self.executable, DeviceExecutable) or not self.executable.prologue.steps:
            return []
        steps = [*self.executable.prologue.steps, (CONSTANT, 1)]
        if any(name not in layout.STEPS for name, *_ in steps):
            raise Unsuitable
        for premise in self.executable.premises.values():
            steps.append(("and", self._words + len(steps) - 1, premise))
        return [
            layout.pack(
                [layout.STEPS[name], *(rest if name == CONSTANT else map(_word, rest)), 0, 0][:4]
            )
            for name, *rest in steps
        ]

    def _checks(self, value: Any, **source: int) -> list[bytes]:
        kind: Any = type(value)
        adapter, writes = adapter_for(kind), self._writes
        if adapter is None or (converted := adapter.convert(value)) is value:
            return self._checks_of_plain(value, source)
        inner = self._checks_of_plain(converted, {})
        mark = self._refer(adapter.mark_written) if self._writes > writes else 0
        own = {"kind": layout.ADAPTED, "low": self._refer(adapter.convert), "high": mark}
        return [record(CHECK, type=self._refer(kind), **source, **own), *inner]

    def _checks_of_plain(self, value: Any, source: dict[str, int]) -> list[bytes]:
        if isinstance(value, tuple):
            own, items = (
                {"kind": layout.TUPLE, "low": tuple.__len__(value)},
                list(map(self._checks, contents(value))),
            )
        elif (
            names := ("real", "imag") if isinstance(value, COMPLEX) else field_names(type(value))
        ) is not None:
            own = {"kind": layout.DATACLASS, "low": len(names)}
            items = [
                self._checks(getattr(value, n), field=self._refer(sys.intern(n))) for n in names
            ]
        elif isinstance(part := next(self._leaves), Constant):
            own, items = {"kind": layout.IDENTICAL, "low": self._refer(value)}, []
        else:
            position, taken = next(self._values)
            own = (
                self._number(part, value, taken, self._bounds.get((position, -1)))
                if part.rank is None
                else self._array(part, value, position)
            )
            if part.rank is not None:
                self._itemsizes[self._words] = part.dtype.itemsize
            elif part.dtype.kind in "biuMm":
                bits = 8 * (WORD if own["kind"] == layout.INTEGER else part.dtype.itemsize)
                self._sign_bits[self._words] = -1 << bits - 1
            self._words, items = self._words + 1 + 2 * (part.rank or 0), []
        if own["kind"] in (layout.TUPLE, layout.DATACLASS):  # a new attribute may hide its class's
            own["high"] = len(vars(value)) if type(value).__dictoffset__ else -1
        first = record(CHECK, type=self._refer(type(value)), **source, **own)
        return [first, *(check for item in items for check in item)]

    def _array(self, part: Parameter, given: Any, position: int) -> dict[str, int]:
        is_ours = type(given) is Array and state_of(given.device) is self.device
        if not (is_ours or (type(given) is np.ndarray and self.context.shares_host_memory)):
            raise Unsuitable
        self._writes += (is_written := position in self.executable.written)
        longest = SMALL if part.small else _LARGEST
        limits = [(0, longest)] * given.ndim + [(-_LARGEST - 1, _LARGEST)] * given.ndim
        bounds = []
        for place, (least, greatest) in enumerate(limits):  # the extents, then the strides
            low, high = self._bounds.get((position, place), (least, greatest))
            bounds.append(layout.pack([low, min(high, greatest)]))
        return {
            "kind": layout.ARRAY if is_ours else layout.NDARRAY,
            "device": self._refer(self.device),
            "dtype": self._refer(given.dtype),
            "rank": given.ndim,
            "flags": _WRITEABLE | _ALIGNED if is_written else 0,
            "unit_stride": part.unit_stride,
            "low": given.dtype.itemsize,
            "high": self._table(bounds),
        }

    def _number(
        self, part: Parameter, given: Any, taken: Any, bounds: tuple[int, int] | None
    ) -> dict[str, int]:
        if isinstance(given, int) and isinstance(taken, int | np.integer):
            low, high = accepted_integers(part)
            least, greatest = bounds or (low, _LARGEST)
            return {"kind": layout.INTEGER, "low": max(low, least), "high": min(high, greatest)}
        if bounds:
            raise Unsuitable
        wanted = part.becomes[0] if part.becomes else part.dtype
        if isinstance(given, float) and isinstance(taken, float | np.float32):
            if type(taken) is np.float32 or self._words in getattr(self.executable, "narrowed", ()):
                return {"kind": layout.AS_FLOAT32}
        elif type(given) is not type(taken) or part.dtype.kind not in "biuf":
            raise Unsuitable
        elif wanted.kind != "f" and not np.can_cast(part.dtype, wanted):
            raise Unsuitable  # a NumPy integer's range is checked only in Python
        counts = _LARGEST if part.dtype.kind in "iu" else 0
        return {"kind": layout.BYTES, "low": (1 << 8 * part.dtype.itemsize) - 1, "high": counts}


def _word(source: int | str) -> int:
    return FRONT_WORDS + source if isinstance(source, int) else FRONT.index(source)


def version_of(call: Call) -> Executable:
    """That which launched it."""
    executable = call.found.executable
    return executable.latest if isinstance(executable, DeviceExecutable) else executable


def place_of(call: Call) -> int | None:
    """Which of the native code's ways would launch it."""
    executable, (device, timeline) = call.found.executable, call.on
    if executable.handle is None or executable.sends_messages or executable.reserve_arena:
        return None
    if isinstance(device.context, KernelContext):
        return layout.ON_HOST if timeline is None else layout.ON_HOST_QUEUE
    if timeline and timeline.stream.has_direct_launch and isinstance(executable, DeviceExecutable):
        if device.context.dlpack_device:
            return layout.ON_STREAM
        return layout.BY_CALL if device.context.has_addresses else layout.ON_OPENCL_QUEUE
    return None


def _arguments(call: Call) -> Iterator[tuple[Any, dict[str, int]]]:
    """Each one and where it is found, in the order of the parameters."""
    given, keywords = [*call.args, *call.kwargs.values()], list(call.kwargs)
    for number, parameter in enumerate(call.parameters().parameters.values()):
        if parameter.kind is parameter.VAR_POSITIONAL:
            positions = list(range(number, len(call.args)))
        elif parameter.kind <= parameter.POSITIONAL_OR_KEYWORD and number < len(call.args):
            positions = [number]
        elif parameter.name in keywords:
            positions = [len(call.args) + keywords.index(parameter.name)]
        else:
            positions = []
            yield parameter.default, {"default": id(parameter.default)}
        yield from ((given[position], {"position": position}) for position in positions)


def _admit(
    judge: Any,
    executable: Executable,
    describe: Any,
    inputs: Any,
    binding: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> bool | None:
    """Whether all launches like this one suit the code, or it alone. None if it does not."""
    verdict = judge.decide(binding[_GRID], describe(args, kwargs)[0].values)
    with contextlib.suppress(OffloadError):  # the general path will raise it
        if verdict.race is None and judge.version(verdict.shared) is executable:
            if verdict.words:
                inputs["decides"][[at in verdict.words for at in inputs["position"].tolist()]] = 1
            return bool(verdict.is_general)
    return None


def _start_timing(
    executable: Executable, device: DeviceState, timeline: Timeline
) -> Callable[[bytes, Grid], None]:
    """Of a GPU's launch. The result ends it, given the words of its arguments."""
    stop = timing.start(executable.subject, Placement(device, timeline), timeline.stream)
    return lambda words, grid: stop(
        timing.bytes_moved(executable.traffic, memoryview(words).cast("q"), grid.shape)
    )


def _claim(allocation: Allocation, timeline: Timeline | None) -> bool:
    allocation.claim(timeline)
    return (earlier := allocation.earlier) is None or timeline in earlier


def _prune(notes: dict[Timeline, int], ours: Timeline) -> None:
    for timeline in list(notes):
        if timeline is not ours:
            timeline.forget_if_spent(notes)


def _failure(context: Any, executable: Executable, status: int, report: bytes) -> BaseException:
    error: BaseException = context.failure(status, report)
    return executable.explain(error) if isinstance(error, Fault) else error


def _fail(error: BaseException, stream: object) -> NoReturn:
    raise error


_OBJECTS: dict[str, object] = {
    **{name: sys.intern(name) for name in layout.ATTRIBUTES},
    "region": sys.intern(REGION),
    "attributes": sys.intern("__dict__"),
    "none": None,
    "false": False,
    "true": True,
    "missing": MISSING,
    "billion": 1e9,
    "allocation_type": Allocation,
    "claim": _claim,
    "await_access": Allocation.await_access,
    "prune": _prune,
    "fail_later": functools.partial(functools.partial, _fail),
}
