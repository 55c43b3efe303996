"""How a kernel is vectorised, for `offload report`."""

import os
from typing import Any

from offload_compiler import ir
from offload_host.options import Options
from offload_host.passes.uniform_loops import make_loops_uniform
from offload_host.pipeline import prepare
from offload_host.plan import strategy
from offload_host.plan.lanes import speculating
from offload_host.plan.profile import profile
from offload_host.plan.variant import Form

_BY_LANE = ir.SERIAL | {"call"}


def explain(kernel: ir.Kernel, options: Options) -> dict[str, Any]:
    kernel = prepare(kernel)
    width = strategy.lanes_for(kernel, profile(kernel), options)
    found: dict[str, set[ir.Where]] = {"gathers": set(), "scatters": set(), "by_lane": set()}
    if width > 1:
        kernel = make_loops_uniform(kernel, Form(options.cpu, width))
        lanes = speculating(kernel)
        for op in ir.operations([kernel.function.body]):
            if op.where and op.name in _BY_LANE:
                found["by_lane"].add(op.where)
            elif op.where and op.name in ("load", "store") and not lanes.is_contiguous(op):
                found["gathers" if op.name == "load" else "scatters"].add(op.where)
    lines = {
        kind: [f"{os.path.basename(file)}:{line}" for file, line in sorted(places)]
        for kind, places in found.items()
    }
    return {"cpu": options.cpu.name, "vector_width": width, **lines}
