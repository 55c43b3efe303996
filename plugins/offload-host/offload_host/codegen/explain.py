"""How a kernel is vectorised, for `offload report`."""

import os
from typing import Any

from offload_compiler import ir
from offload_host.codegen import strategy
from offload_host.codegen.lanes import Lanes
from offload_host.codegen.profile import profile
from offload_host.codegen.sweep import sweep_ranges
from offload_host.target import Options

_BY_LANE = ("atomic", "message", "external", "call")


def explain(kernel: ir.Kernel, options: Options) -> dict[str, Any]:
    width = strategy.lanes_for(kernel, profile(kernel), options)
    found: dict[str, set[ir.Where]] = {"gathers": set(), "scatters": set(), "by_lane": set()}
    if width > 1:
        kernel = kernel._replace(function=sweep_ranges(kernel, width))
        lanes = Lanes(kernel, hopeful=True)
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
