"""Runs a segment again from its checkpoint, as far as its way back reads what it computes."""

from collections.abc import Sequence
from typing import Any

from offload_compiler.gradients.buffers import Buffer, span_of
from offload_compiler.gradients.saving import Needs, Undo
from offload_compiler.gradients.steps import Accesses, Step, Sweep
from offload_compiler.gradients.write_steps import Write


def replayed(steps: list[Step], sweep: Sweep) -> list[Any]:
    """Runs them again. Gives them with an Undo for each write that the way back must undo."""
    values, needs, result = sweep.values, Needs(), list[Any]()
    accesses = [step.accesses() for step in steps]
    for step, own, spent in zip(steps, accesses, _liveness(accesses), strict=True):
        for ref in own.needed:
            needs.add(ref)
        result.append(step)
        if spent is None:
            continue
        for ref in own.written:
            key = values.of(step.key) if type(step) is Write else ...
            if ref.buffer in needs and needs.are_hit(ref, key):
                if key is ... and ref.is_most:
                    needs.pop(ref.buffer, None)
                    ref = span_of(ref.buffer, ref.buffer.low, ref.buffer.high)
                result.append(Undo(sweep.level, ref, values.view(ref), key, step.queue()))
        step.run(sweep)
        for ref in own.needed_results:
            needs.add(ref)
        for buffer in spent:
            values.drop(buffer)
    return result


def _liveness(steps: list[Accesses]) -> list[Sequence[Buffer] | None]:
    """For each step, the results that nothing reads after it, forwards or backwards.

    None for a step that need not run, since the way back depends on nothing that it writes.
    """
    if passing := {ref.buffer for step in steps for ref in step.created}:
        passing -= {ref.buffer for step in steps for ref in (*step.needed, *step.needed_results)}
    live: set[Buffer] = set()
    found: list[Sequence[Buffer] | None] = []
    for step in reversed(steps):
        for ref in step.needed_results:
            live.add(ref.buffer)
        spent: Sequence[Buffer] | None = None
        outputs = step.written or step.created
        for ref in outputs:
            if ref.buffer in live and step.runs:
                spent = ()
        if spent is not None:
            for ref in step.inputs:
                live.add(ref.buffer)
            if passing:
                spent = [ref.buffer for ref in (*step.inputs, *outputs) if ref.buffer in passing]
                passing.difference_update(spent)
        for ref in step.needed:
            live.add(ref.buffer)
        found.append(spent)
    return found[::-1]
