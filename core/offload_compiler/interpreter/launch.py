"""Runs an interpreted kernel over a grid. A group's work-items take turns between barriers."""

import contextlib
import inspect
import itertools
import math
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from offload.backend import Grid, Stream
from offload.errors import KERNEL_ERRORS, KernelError, OffloadError
from offload.launch.signature import COMPLEX, Aggregate, Constant, Signature
from offload.runtime.executable import Executable
from offload.runtime.launch import Launch
from offload.runtime.reports import Inbox, kernel_error
from offload.runtime.state import finish
from offload_compiler.api.layouts import Whole
from offload_compiler.interpreter import control, groups, jagged, numbers
from offload_compiler.interpreter.groups import WorkItem, running
from offload_compiler.interpreter.mirror import on_the_host
from offload_compiler.interpreter.rewrite import Rewriter
from offload_compiler.ir import types
from offload_compiler.pipeline import Analysis


class Interpreted(Executable):
    def __init__(self, analysis: Analysis, signature: Sequence[tuple[str, Signature]]) -> None:
        super().__init__(None, analysis.metadata())
        self._rules = numbers.Rules(*analysis.rules)
        self._signature = signature
        self._rewriter = Rewriter(self._rules)
        self._function = self._rewriter.function(analysis.translation)
        self.blocks = True

    def pack(self, arguments: Sequence[Any]) -> Sequence[Any]:
        return arguments

    def run(self, stream: Stream, launch: Launch, inbox: Inbox | None = None) -> None:
        finish(stream)
        with on_the_host(launch.arguments, self.written) as values:
            flat, bound = iter(values), inspect.signature(self._function).bind_partial()
            bound.arguments.update((n, _argument(part, flat)) for n, part in self._signature)
            args, kwargs = bound.args, bound.kwargs
            numbers.checks.set(numbers.Checks(self._rules.overflow))
            try:
                with np.errstate(all="ignore"):
                    _run_grid(lambda: self._function(*args, **kwargs), launch.grid, inbox)
            except Exception as error:
                kinds = {kind.__name__ for kind in type(error).__mro__[:-3]}  # up to Exception
                is_unknown = kinds and kinds.isdisjoint(KERNEL_ERRORS)
                if (is_unknown or isinstance(error, OffloadError)) and not control.is_from_a_raise(
                    error
                ):
                    raise
                raise self._locate(error) from error

    def _locate(self, error: Exception) -> KernelError:
        sources = self._rewriter.sources
        frames = [
            (f, line) for f, line in traceback.walk_tb(error.__traceback__) if f.f_code in sources
        ]
        frame, line = frames[-1]
        source = sources[frame.f_code].source
        kind = next(k.__name__ for k in type(error).__mro__ if k.__name__ in KERNEL_ERRORS)
        excerpt = "    " + source.lines[line - 1].strip()
        return kernel_error(kind, source.filename, line, excerpt, control.message_of(error))


def _argument(part: Signature, flat: Iterator[Any]) -> Any:
    if isinstance(part, Aggregate) and issubclass(part.kind, COMPLEX):
        return part.kind(complex(next(flat), next(flat)))
    if isinstance(part, Aggregate) and part.kind is Whole:
        return jagged.whole(_argument(part.items[0], flat))
    if isinstance(part, Aggregate):
        return numbers.assemble(part.kind, [_argument(item, flat) for item in part.items])
    if isinstance(part, Constant):
        return part.item
    value = next(flat)
    if part.rank is not None and part.becomes is None:
        return value
    value = value[()] if part.rank == 0 else value
    if part.dtype.kind in "Mm":
        return value.view(part.dtype)
    dtype, weak = part.becomes or (part.dtype, part.weak)
    return numbers.cast(value, types.WEAK[dtype.kind]) if weak else dtype.type(value)


def _run_grid(start: Callable[[], Any], grid: Grid, inbox: Inbox | None) -> None:
    group = grid.group or (1,) * len(grid.shape)
    counts = [math.ceil(extent / size) for extent, size in zip(grid.shape, group, strict=True)]
    for group_id in np.ndindex(*counts):
        spans = [range(n * size, (n + 1) * size) for n, size in zip(group_id, group, strict=True)]
        shared: dict[object, Any] = {}
        _run_group(start, [WorkItem(grid, at, shared, inbox) for at in itertools.product(*spans)])


def _run_group(start: Callable[[], Any], items: list[WorkItem]) -> None:
    coroutines = []
    for running.item in items:
        if (coroutine := start()) is not None:
            coroutines.append(coroutine)
    living: dict[int, Any] = dict.fromkeys(range(len(coroutines)))
    while living:
        requests = {}
        for position, reply in living.items():
            running.item = items[position]
            with contextlib.suppress(StopIteration):  # it has returned, and drops out
                requests[position] = coroutines[position].send(reply)
        # Only a race can make a group disagree about a barrier. Then it ends, and does not hang.
        if len(names := {name for name, _ in requests.values()}) != 1:
            return
        name, like = names.pop(), next(iter(requests.values()))[1]
        values = [
            requests[n][1] if n in requests else groups.neutral(name, like)
            for n in range(len(items))
        ]
        try:
            replies = groups.combine(name, values)
        except OverflowError as error:
            coroutines[min(requests)].throw(error)  # so that it has the kernel's line
        living = {position: replies[position] for position in requests}
