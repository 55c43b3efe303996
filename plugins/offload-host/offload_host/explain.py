"""How a kernel is vectorised, for `offload report` and for profiles."""

import os
from typing import Any

from offload_compiler import ir
from offload_host import cpu
from offload_host.options import Options
from offload_host.pipeline import prepare, variants_of
from offload_host.plan.lanes import lanes_of
from offload_host.scheduling import choice

_BY_LANE = ir.SERIAL | {"call"}
_KINDS = ("gathers", "scatters", "by_lane")


def explain(kernel: ir.Kernel, options: Options) -> dict[str, Any]:
    width = vector_width(kernel, options)
    found = irregular_lines(kernel, options._replace(lanes=width)) if width > 1 else {}
    lines = {
        kind: [f"{os.path.basename(file)}:{line}" for file, line in sorted(found.get(kind, ()))]
        for kind in _KINDS
    }
    return {"cpu": options.cpu.name, "vector_width": width, **lines}


def vector_width(kernel: ir.Kernel, options: Options | None = None) -> int:
    return choice.schedules_for(prepare(kernel), options or Options(cpu.default_level(), None))[
        0
    ].lanes


def irregular_lines(kernel: ir.Kernel, options: Options | None = None) -> dict[str, set[ir.Where]]:
    """Where neighbouring work-items do not access neighbours: costly in a vector or a warp.

    By default it is given vectors even if it would be scalar code, since these lines are why.
    """
    level = cpu.default_level()
    options = options or Options(level, level.vector_bits // 32)
    found: dict[str, set[ir.Where]] = {kind: set() for kind in _KINDS}
    for phase in variants_of(kernel, options)[0].phases:
        if phase.is_for_leader:
            continue
        usual = phase.speculative or phase.general
        for op in ir.operations([usual.function.body]):
            if op.where and op.name in _BY_LANE:
                found["by_lane"].add(op.where)
            elif op.where and op.name in ("load", "store") and not lanes_of(usual).is_dense(op):
                found["gathers" if op.name == "load" else "scatters"].add(op.where)
    return found
