"""The facts by which a launch of a loop's rounds is judged."""

from typing import Any

from offload.races.footprint import EXCLUSIVE, READ, UPDATE, Footprint
from offload.races.survey import summarise
from offload_compiler import ir
from offload_compiler.analysis.footprint import footprint_of
from offload_compiler.analysis.procedures import uses
from offload_compiler.ir.types import GLOBAL


def facts_of_rounds(kernel: ir.Kernel, own_arrays: int, *, needs_proof: bool) -> dict[str, Any]:
    """The first `own_arrays` take its results, and of those only the updates matter.

    Where it needs proof, no two rounds may meet at an element that either changes, in any way.
    """
    own = {array.position for array in kernel.arrays[:own_arrays]}
    footprint, accesses = footprint_of(kernel, is_wary=needs_proof), []
    for access in footprint.accesses:
        if access.array in own:
            accesses += [access] * (access.kind == UPDATE)
        elif needs_proof and access.kind != READ:
            accesses.append(access._replace(kind=EXCLUSIVE, update=None, absorbing=None))
        else:
            accesses.append(access)
    footprint = Footprint(footprint.terms, footprint.loops, accesses)
    rank, group, _ = kernel.grid
    facts = summarise(footprint, rank, group, {a.position: a.rank for a in kernel.arrays})
    if needs_proof:
        facts["obstacle"] = next(
            filter(None, map(_obstacle, ir.operations([kernel.function.body]))), ""
        )
    return facts


def _obstacle(op: ir.Op) -> str:
    """What a footprint does not show."""
    if _reaches(op, "message"):
        return "it prints, or calls the host"
    if _reaches(op, "external"):
        return "it calls compiled code that may have a state"
    if op.name == "call" and any(arg.type is GLOBAL for arg in op.args):
        return "it passes an array to a function that is not inlined"
    is_pointer = op.name == "store" and op.args[-1].type is GLOBAL
    source = op.args[-1].source if is_pointer else None
    if (
        is_pointer
        and (source is None or source.name != "allocate")
        and not isinstance(op.args[-1], ir.Const)
    ):
        return "it keeps an array in a container"
    return ""


def _reaches(op: ir.Op, name: str) -> bool:
    return op.name == name or (op.name == "call" and uses(op.callee, name))
