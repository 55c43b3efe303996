"""Hands launches to the tape, but for those that have no derivative."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from offload.launch.launcher import Launcher, described, kernel_of
from offload.programs.foreign import program_of
from offload.remembering import remember
from offload.runtime.allocator import Loan
from offload.runtime.array import Array
from offload.runtime.byte_order import NativeCopies
from offload.runtime.graph import Graph, capture_of
from offload.runtime.layout import Layout
from offload.runtime.staging import Staging
from offload.runtime.state import Placed, placement_of, state_of
from offload.runtime.submit import capturing
from offload.runtime.transfer import Region
from offload_compiler.gradients.differentiating import Differentiating
from offload_compiler.gradients.levels import current, suspended
from offload_compiler.gradients.tracing.reach import Reach
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.gradients.tracing.watches import Watch, holds_floats, is_writable

_HOLD_NO_FUNCTION = frozenset([np.ndarray, Array, int, float, bool, np.float64, np.float32])
_MOST_REMEMBERED = 256
_WORD = np.dtype(np.float32)
_OF_AN_IMAGE = (
    "the gradient would go through a kernel of an image, which has no source",
    "launch the kernel from its source, or give the call a rule with ol.custom_vjp",
)
_OF_A_GRAPH = (
    "the gradient would go through a graph that was captured before it was asked for",
    "launch the kernels themselves, or capture the graph within the function",
)


def captured(level: Differentiating, kernel: Any, args: Sequence[Any]) -> list[Any]:
    """The active values that a kernel, or a function among its arguments, takes as constants."""
    scope, found = here.scope, []
    are_data = not args or _HOLD_NO_FUNCTION.issuperset(map(type, args))
    for holder in (kernel,) if are_data else (kernel, *_functions_in(args)):
        if (reach := scope.captures.get(id(holder))) is None or not reach.holds():
            reach = remember(scope.captures, id(holder), Reach(scope, [holder]), _MOST_REMEMBERED)
            if not reach.sources(level):
                reach.numbers.clear()  # only a new number can be active
        if reach.arrays or reach.numbers:
            found += reach.sources(level)
    return found


def _functions_in(values: Iterable[Any]) -> list[Any]:
    """With the classes of records, for their methods."""
    found = []
    for value in values:
        if (kind := type(value)) in _HOLD_NO_FUNCTION:
            continue
        if callable(value) and not isinstance(value, tuple):
            found.append(value)
        elif isinstance(value, tuple):
            found += [kind, *_functions_in(value)]
        elif hasattr(kind, "__dataclass_fields__"):
            found += [kind, *_functions_in(getattr(value, n) for n in kind.__dataclass_fields__)]
    return found


def launch(site: Site, launcher: Launcher, /, *args: Any, **kwargs: Any) -> None:
    level, kernel = current(), kernel_of(launcher)
    if capturing and (recording := here.scope.graphs.get(None)) is not None:
        recording.append((site, launcher, args, kwargs))
        return launcher(*args, **kwargs)
    if not captured(level, kernel, (*args, *kwargs.values()) if kwargs else args):
        return level.launch(launcher, args, kwargs, site)  # type: ignore[no-any-return]
    cause = f"{kernel.__name__} takes from around it a value that the gradient depends on"
    why = cause, "pass that value to the kernel as an argument"
    watch, plan = Watch(level, site, why, [args, kwargs], kernel), described(launcher, args, kwargs)
    written = [plan.values[position] for position in plan.found.executable.written]
    return _run_unseen(level, watch, written, lambda: launcher(*args, **kwargs), plan.on)


def launch_foreign(site: Site, launcher: Any, /, *args: Any) -> None:
    """It may read and write any of its arrays, and of its program's variables."""
    program, libraries = program_of(launcher.kernel), here.scope.libraries
    if (name := f"image {id(program)}") not in libraries:
        libraries[name].variables = [
            program.variable(variable, _WORD, size // _WORD.itemsize)
            for variable, size in program.variables.items()
            if size and not size % _WORD.itemsize
        ]
    watch = Watch(level := current(), site, _OF_AN_IMAGE, args, libraries=[name])
    written = list(filter(is_writable, watch.reach.arrays))
    _run_unseen(level, watch, written, lambda: launcher(*args), launcher.place)
    watch.tell_libraries()


def launch_graph(site: Site, graph: Graph, /, on: Any = None) -> None:
    if (launches := here.scope.graphs.get(graph)) is not None:
        for own_site, launcher, given, keywords in launches:
            launch(own_site, launcher, *given, **keywords)
        return
    (capture, queue), level = capture_of(graph), current()
    read, written = list[Any](), list(filter(is_writable, _host_arrays_in(capture.steps)))
    for allocation, is_written in capture.uses.items():
        if isinstance(allocation, Loan):  # whose extent is not known
            raise site.error(*_OF_A_GRAPH)
        layout = Layout(_WORD, (allocation.bin[0] // _WORD.itemsize,), (_WORD.itemsize,))
        (written if is_written else read).append(Array(Region(state_of(queue), allocation, layout)))
    watch = Watch(level, site, _OF_A_GRAPH, [read, written])
    _run_unseen(level, watch, written, lambda: graph.launch(on), on or queue)


def _host_arrays_in(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple | list | dict | Staging | NativeCopies):
        for part in gc.get_referents(value):
            yield from _host_arrays_in(part)


def _run_unseen(
    level: Differentiating, watch: Watch, written: Sequence[Any], run: Any, on: Any
) -> None:
    try:
        with level.unseen(written), suspended():
            run()
            if isinstance(on, Placed) and (timeline := placement_of(on).timeline) is not None:
                timeline.run_deferred()
                timeline.wait(timeline.submitted)
    finally:
        for array in filter(holds_floats, written if watch.sources else ()):
            watch.taint(array)
