"""Checkpoints: a run that is not known to be long, in about the square root of its states.

A tape begins by keeping all that the way back needs. Once that is more than a few dozen steps
touch, it goes on in segments that keep only their inputs, and are run again one at a time. Each
ends when it would keep as much as all checkpoints so far, so the k-th is k states long, and n
steps take about sqrt(2n) checkpoints and a last segment of that length.
"""

from __future__ import annotations

import heapq
from typing import Any

from offload.remembering import remember
from offload_compiler.gradients.buffers import Buffer, Ref, span_of
from offload_compiler.gradients.launch_plans import Plan
from offload_compiler.gradients.launch_steps import Launch
from offload_compiler.gradients.levels import NO_KEYWORDS, NOWHERE, Level
from offload_compiler.gradients.owners import Buffers
from offload_compiler.gradients.packing import Packed
from offload_compiler.gradients.primitives import Site
from offload_compiler.gradients.replays import replayed
from offload_compiler.gradients.saving import Needs, Undo, keep_freed_memory
from offload_compiler.gradients.steps import Call, Step, Sweep
from offload_compiler.gradients.stores import EMPTY, Store, viewed_to_copy

LEAST_KEPT = 1 << 20
"""So many bytes are kept in any case."""
_STEPS_KEPT, _MOST_KEPT = 64, 64 << 20
"""And what so many steps touch, up to so many bytes."""
_BUFFERS_KEPT = 8
"""And the largest buffers, which a program is likely to hold itself."""
_LEAST_SEGMENT = 1 << 17
_RECORD_BYTES = 300


class Log:
    """A tape's steps, and the memory that they need."""

    def __init__(self, level: Level, buffers: Buffers) -> None:
        self._level, self._buffers = level, buffers
        self.steps: list[Any] = []
        """The latest segment's."""
        self.stores: dict[Buffer, Store] = {}
        self.replays = False
        """Whether the latest segment is to be run again, so that passive steps count too."""
        self._first = self.steps
        self._segments: list[tuple[list[Step] | Packed, list[Undo]]] = []
        self._needs = Needs()
        self.weight, self.limit = 0, LEAST_KEPT
        """The bytes that the latest segment needs on the way back, and where it may end."""
        self._checkpoints = 0
        self._inherited: set[Buffer] = set()
        self._born: set[Buffer] = set()
        self._weighed: set[Buffer] = set()
        self._saved: dict[Buffer, int] = {}
        self._covered: dict[Buffer, tuple[int, int]] = {}
        """The spans that the latest segment has saved in one piece."""
        self._loose = 0
        """The bytes of the finished segments' records that were not worth packing."""
        self._launches: dict[tuple[Plan, Any], Launch] = {}
        """Those of the latest segment that may come again, by their plans and their arrays."""

    def need(self, ref: Ref, array: Any, part: Ref | None = None) -> None:
        """The way back reads it as it is now, or that part of it."""
        buffer = ref.buffer
        if self.replays:
            if buffer not in self._weighed:
                self._weighed.add(buffer)
                self.weight += buffer.size if buffer in self._born else 0
            self.need_to_replay(ref, array, part)
            return
        self._needs.add(part or ref)
        if buffer not in self.stores:
            self.stores[buffer] = Store.around(array, ref)
            self.weight += buffer.size

    def need_to_replay(self, ref: Ref, array: Any, part: Ref | None = None) -> None:
        buffer, part = ref.buffer, part or ref
        if buffer in self._born or (buffer in self._covered and self._is_covered(part)):
            return
        self._needs.add(part)
        if buffer not in self.stores:
            self.stores[buffer] = Store.around(array, ref)
            if buffer in self._inherited:  # no choice of segments spares any other
                self._checkpoints += min(buffer.size, self.limit)

    def expect(self, step: Launch) -> None:
        if (plan := step.plan).is_flat and plan.repeats:
            remember(self._launches, (plan, plan.refs_among(step.places)), step)

    def repeated(self, plan: Plan, places: list[Any], args: Any, site: Site) -> Launch | None:
        """The record of a launch that has come before, with all that it needs noted again."""
        if (first := self._launches.get((plan, plan.refs_among(places)))) is None:
            return None
        step, derivative = first.again(places, site), plan.derivative
        if step is first:
            if not derivative.captures_hold():
                return None
        elif not derivative.holds(args, overlap_alike=True):
            return None
        if not self.replays:  # a replay starts from what is kept already
            for ref in step.parts.needed:
                if ref.buffer.is_written:
                    self._needs.add(ref)
        return step

    def ignores(self, buffer: Buffer) -> bool:
        """Whether nothing needs what it holds, now or in a replay."""
        return not self.replays and buffer not in self._needs and buffer.twin is None

    def bear(self, ref: Ref) -> None:
        """A replay will make it."""
        self._born.add(ref.buffer)

    def cover(self, ref: Ref) -> None:
        """Before a step that writes all of it. If that is a new array, a replay can make it."""
        buffer, form = ref.buffer, ref.form
        is_new = not (buffer.is_written or buffer.is_active or buffer in self.stores)
        if is_new and form.is_dense and form.nbytes == buffer.size and buffer not in self._born:
            made = (form.shape, form.dtype, form.remote)
            self.steps.append(Call(EMPTY, (False,) * len(made), made, NO_KEYWORDS, ref, NOWHERE))
            self._born.add(buffer)

    def overwrite(self, ref: Ref, array: Any, key: Any = ..., on: Any = None) -> None:
        """Comes before the write, which is on that queue if there is one."""
        buffer, form = ref.buffer, ref.form
        if not self.replays:
            if key is ... and form.is_dense and form.nbytes == buffer.high - buffer.low:
                if self._needs.pop(buffer, None) is None:
                    return
            elif not self._needs.are_hit(ref, key):
                return
            elif key is ... and ref.is_most:
                self._save_whole(buffer)
                return
            self.steps.append(undo := Undo(self._level, ref, array, key, on))
            self.weight += undo.old.nbytes
            return
        if buffer in self._weighed:
            self.weight += form.nbytes
        if buffer not in self._needs or buffer in self._born or self._is_covered(ref):
            return
        if not self._needs.are_hit(ref, key):
            return
        size = self._saved.get(buffer, 0) + _RECORD_BYTES + (key is ...) * form.nbytes
        if 2 * size < buffer.high - buffer.low:
            undo = self._checkpoint(ref, array, key)
            self._saved[buffer] = size + (key is not ...) * undo.old.nbytes
        else:
            self._save_whole(buffer)

    def abandon(self, buffer: Buffer) -> None:
        """Its memory is about to be written under another Buffer."""
        if buffer in self._needs:
            self._save_whole(buffer)

    def _save_whole(self, buffer: Buffer) -> None:
        if not (store := self.stores[buffer]).ref.is_whole:
            span = span_of(buffer, buffer.low, buffer.high)
            store = self.stores[buffer] = Store(store.afresh().view(span), span)
        span, array = store.ref, viewed_to_copy(self._level, store, store.ref)
        self._needs.pop(buffer, None)
        if self.replays:
            self._checkpoint(span, array, ...)
            self._covered[buffer] = buffer.low, buffer.high
        else:
            self.steps.append(Undo(self._level, span, array))
            self.weight += span.form.nbytes

    def _checkpoint(self, ref: Ref, array: Any, key: Any) -> Undo:
        self._segments[-1][1].append(undo := Undo(self._level, ref, array, key))
        self._checkpoints += undo.old.nbytes
        return undo

    def _is_covered(self, ref: Ref) -> bool:
        low, high = self._covered.get(ref.buffer, (0, 0))
        return low <= ref.start + ref.form.low and ref.start + ref.form.high <= high

    def review(self) -> None:
        """Between two steps, once the weight is past the limit: ends the segment if it is time."""
        keep_freed_memory()
        widest = max(map(_bytes_touched, {*self.steps[-32:]}), default=0)
        if self.replays:
            allowed = max(self._checkpoints, 4 * widest)
        else:
            allowed = 4 * widest + min(_STEPS_KEPT * widest, _MOST_KEPT)
            allowed += sum(heapq.nlargest(_BUFFERS_KEPT, (buffer.size for buffer in self.stores)))
        if self.weight <= allowed:
            self.limit = max(allowed, self.weight + self.weight // 4)
        else:
            self.begin_segment()

    def begin_segment(self) -> None:
        """Packing takes time, so a few records stay loose: a quarter of the checkpoints' bytes."""
        self._inherited = self._buffers.alive()
        loose = self._loose + _RECORD_BYTES * len({*self.steps}) + 8 * len(self.steps)
        if self.replays and 4 * loose > self._checkpoints:
            temporaries = self._born - self._inherited
            self._segments[-1] = Packed(self.steps, temporaries), self._segments[-1][1]
        elif self.replays:
            self._loose = loose
        self._launches.clear()
        self.steps, self.replays = [], True
        self._segments.append((self.steps, []))
        self.weight, self.limit = 0, max(self._checkpoints, _LEAST_SEGMENT)
        self._born, self._weighed, self._saved, self._covered = set(), set(), {}, {}

    def detach(self) -> None:
        """Copies what it reads in the program's memory, which may change from here on."""
        for buffer, store in self.stores.items():
            self.stores[buffer] = store.copy(self._level)

    def close(self) -> None:
        self._needs.clear()
        self._launches.clear()
        self._inherited, self._born, self._weighed = set(), set(), set()

    def go_back(self, sweep: Sweep) -> None:
        for steps, checkpoint in reversed(self._segments):
            for undo in reversed(checkpoint):
                undo.back(sweep)
            _unwind(replayed(steps if isinstance(steps, list) else steps.steps(), sweep), sweep)
            for undo in reversed(checkpoint):  # earlier segments need what the replay overwrote
                undo.back(sweep)
        _unwind(list(self._first), sweep)


def _bytes_touched(step: Any) -> int:
    if type(step) is Undo:
        return 0
    own = step.accesses()
    refs = (*own.inputs, *own.needed, *own.written, *own.created)
    return sum({(ref.buffer, ref.start): ref.form.nbytes for ref in refs}.values())


def _unwind(steps: list[Any], sweep: Sweep) -> None:
    while steps:
        steps.pop().back(sweep)
