"""Gives a region and its helpers what they take from no argument: generators, and thread ids.

A plain loop that draws runs in order, on the generator's own state. A prange draws one key, and
each round counts its draws under that key and its own index:

    for i in prange(n):                  for i in prange(n):
        x[i] = rng.normal()                  start_round(words, key, i)
                                             x[i] = rng.normal()    # from `words`

A prange that asks for its thread's id becomes one round for each thread, with a share of the range.
"""

import ast
import contextlib
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.remembering import remember
from offload_compiler.api.callables import builtin_name, is_constant
from offload_compiler.api.captures import Captures
from offload_compiler.api.classes import is_kernel_class
from offload_compiler.api.generators import is_generator
from offload_compiler.api.numba_names import thread_count, thread_id
from offload_compiler.jit import flow, generators
from offload_compiler.jit.inputs import Run, Values
from offload_compiler.jit.loops import prange
from offload_compiler.jit.nests import counter_of
from offload_compiler.jit.outlines import Outline, Preamble
from offload_compiler.jit.report import PYTHON, Report
from offload_compiler.jit.snapshots import Snapshot
from offload_compiler.jit.surroundings import UNKNOWN
from offload_compiler.jit.syntax import PREFIX, find, jumps_in, replaced, statements, walk
from offload_compiler.stdlib import ambient
from offload_compiler.stdlib.draws import engines

_TOOLS = {
    f"{PREFIX}{tool.__name__}": tool
    for tool in (
        *(ambient.generator, ambient.provide, engines.new_round, engines.start_round),
        *(thread_count, thread_id, len, min),
    )
}
_THREADS, _THREAD = f"{PREFIX}threads", f"{PREFIX}thread"


class _Needs(NamedTuple):
    generators: list[Any]
    """Those that are captured."""
    counts_threads: bool
    asks_its_thread: bool
    calls_a_prange: bool
    snapshot: Snapshot


def with_ambient(
    outline: Outline, values: Values, region_of: Callable[[Outline], Run], report: Report | None
) -> Run | None:
    """None if it needs nothing, whatever inputs of these classes it gets."""
    if outline.preamble is not None:
        return None
    given = [at for at, value in enumerate(values) if is_generator(value)]
    given = [at for at in given if outline.inputs[at] not in flow.assigns(*outline.body)]
    functions = [at for at, value in enumerate(values) if callable(value) and is_constant(value)]
    if not (given or functions or _may_need(outline)):
        return None
    first = needs_of(outline, values)
    is_needed = first.generators or first.counts_threads or first.snapshot.is_at_risk
    if not (given or functions or is_needed):
        return None
    known: dict[Values, tuple[_Needs, Run]] = {}

    def run(place: Any, values: Values) -> list[Any] | None:
        key = tuple([values[at] for at in functions]) if functions else ()
        if (found := known.get(key)) is None or not found[0].snapshot.holds():
            needs = needs_of(outline, values)
            if found is not None and found[0]._replace(snapshot=needs.snapshot) == needs:
                provided = found[1]
            else:
                provided = _provided(outline, needs, given, values, region_of, report)
            found = remember(known, key, (needs, provided))
        return found[0].snapshot.run(found[1], place, values)

    return run


def _may_need(outline: Outline) -> bool:
    around, body = outline.around, [*outline.prologue, *outline.body]
    calls = (node for node in walk(body) if type(node) is ast.Call)
    captured = map(around.look_up, flow.reads(*body) - {*outline.inputs} - around.locals)
    has_helpers = any("andom" in name or not name for name in map(around.builtin, calls))
    return has_helpers or not all(map(_holds_nothing, captured))


def _holds_nothing(value: Any) -> bool:
    is_known = value is UNKNOWN or value is np or value is math
    return is_known or np.isscalar(value) or builtin_name(value) is not None


def needs_of(outline: Outline, values: Values) -> _Needs:
    around, captures = outline.around, Captures()
    syntax = around.define(outline.inputs, [*outline.prologue, *outline.body], outline.first)
    captures.add(own := around.make(syntax, {}, is_for_kernel=True))
    for value in values:
        if is_constant(value) or is_kernel_class(value := type(value)):
            captures.add(value)
    asks = thread_id in captures.functions
    calls_a_prange = any(
        value is prange or chain[-1] == "prange"
        for function in captures.functions
        if function is not own
        for chain, value in captures.scope(function).values.items()
    )
    counts = asks or thread_count in captures.functions
    return _Needs(
        [*captures.generators.values()], counts, asks, calls_a_prange, Snapshot(captures.guards)
    )


def _provided(
    outline: Outline,
    needs: _Needs,
    given: Sequence[int],
    values: Values,
    region_of: Callable[[Outline], Run],
    report: Report | None,
) -> Run:
    loop: Any = outline.first
    around, draws = outline.around, bool(given or needs.generators)
    is_prange = around.is_prange(loop) and around.is_counted(loop) and not outline.body[1:]
    has_prange = needs.calls_a_prange or any(map(around.is_prange, find(ast.For, outline.body)))
    if (draws or needs.asks_its_thread) and has_prange and not is_prange:
        if report is not None:
            report.note(outline, PYTHON, "each prange in it needs streams or threads of its own")
        return lambda place, values: None
    inputs, tools = list(outline.inputs), dict(_TOOLS)
    ahead, each_round = list[str](), list[str]()
    sources = [*(values[at] for at in given), *needs.generators]
    for number, source in enumerate(sources):
        state, words, kind = f"{PREFIX}state{number}", f"{PREFIX}own{number}", type(source).__name__
        made = f"{PREFIX}generator({kind!r}, {kind!r}, {state})"
        if is_prange:
            made = f"{PREFIX}generator({kind!r}, {engines.ROUND!r}, {words})"
            ahead.append(f"{words} = {PREFIX}new_round()")
            each_round.append(f"{PREFIX}start_round({words}, {state}, {counter_of(loop)})")
        if number < len(given):
            ahead.append(f"{inputs[given[number]]} = {made}")
            inputs[given[number]] = state
        else:
            tools[captured := f"{PREFIX}captured{number}"] = source
            ahead.append(f"{PREFIX}provide({captured}, {made})")
            inputs.append(state)
    if each_round:
        loop = replaced(loop, body=statements("\n".join(each_round), loop) + loop.body)
    if needs.counts_threads:
        inputs.append(_THREADS)
        ahead.append(f"{PREFIX}provide({PREFIX}thread_count, {_THREADS})")
    is_shared_out = is_prange and needs.asks_its_thread and not _may_end_early(loop)
    preamble = Preamble(
        statements("\n".join(ahead), loop),
        tools,
        "it draws random numbers, whose order is kept" * (draws and not is_prange),
        is_shared_out,
    )
    body = [_by_thread(loop) if is_shared_out else loop, *outline.body[1:]]
    run = region_of(outline._replace(body=body, inputs=(*inputs,), preamble=preamble))
    if not (draws or needs.counts_threads):
        return run

    def provided(place: Any, values: Values) -> list[Any] | None:
        sources, passed = [*(values[at] for at in given), *needs.generators], list(values)
        threads = [sys.modules["numba"].get_num_threads()] if needs.counts_threads else []
        keys: Any = [generators.key_from(each) for each in sources] if is_prange else None
        with contextlib.nullcontext(keys) if is_prange else generators.lent(sources) as states:
            for at, state in zip(given, states, strict=False):
                passed[at] = state
            return run(place, (*passed, *states[len(given) :], *threads))

    return provided


def _may_end_early(loop: ast.For) -> bool:
    breaks = any(isinstance(jump, ast.Break) for jump in jumps_in(loop.body))
    return breaks or bool(loop.orelse)


def _by_thread(loop: Any) -> ast.stmt:
    """The first threads take one round more, if they cannot all take the same number."""
    rounds, share, more, at = (f"{PREFIX}{name}" for name in ("rounds", "share", "more", "at"))
    text = f"""
for {_THREAD} in PRANGE({_THREADS}):
    {PREFIX}provide({PREFIX}thread_id, {_THREAD})
    {rounds} = ROUNDS
    {share}, {more} = {PREFIX}len({rounds}) // {_THREADS}, {PREFIX}len({rounds}) % {_THREADS}
    for {at} in PRANGE({share} + ({_THREAD} < {more})):
        COUNTER = {rounds}[{_THREAD} * {share} + {PREFIX}min({_THREAD}, {more}) + {at}]
        BODY
"""
    holes = {"PRANGE": loop.iter.func, "ROUNDS": loop.iter, "COUNTER": loop.target}
    return statements(text, loop, BODY=loop.body, **holes)[0]
