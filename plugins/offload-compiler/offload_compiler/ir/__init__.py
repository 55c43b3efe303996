"""The typed IR: SSA values, with structured control flow made of Block, Loop and Jump.

- A Jump leaves an enclosing Block, and gives it its results. No Block ends any other way.
- A Loop repeats until a Jump leaves it. A For is a Loop with a counter, and perhaps reductions.
- A value is seen only within the list of statements that defines it.

Every pure operation is total: it neither traps nor is undefined, so it may run speculatively.
"""

from offload_compiler.ir import types
from offload_compiler.ir.builder import Builder
from offload_compiler.ir.nodes import (
    Access,
    Address,
    ArrayParameter,
    Block,
    Bounds,
    Const,
    External,
    For,
    Function,
    Info,
    Jump,
    Kernel,
    Loop,
    Op,
    Site,
    Slot,
    Statement,
    Storage,
    Value,
    Where,
    inputs,
    loops,
    operations,
    outputs,
    walk,
)
from offload_compiler.ir.ops import (
    ACCESSES,
    CLOBBERS,
    COLLECTIVES,
    COMPARISONS,
    OPS,
    POSITIONS,
    PURE,
    SERIAL,
    SUBGROUP_OPS,
    WRITES,
    Effect,
    Scope,
    Uniformity,
)
from offload_compiler.ir.types import Type

__all__ = [
    "ACCESSES",
    "CLOBBERS",
    "COLLECTIVES",
    "COMPARISONS",
    "OPS",
    "POSITIONS",
    "PURE",
    "SERIAL",
    "SUBGROUP_OPS",
    "WRITES",
    "Access",
    "Address",
    "ArrayParameter",
    "Block",
    "Bounds",
    "Builder",
    "Const",
    "Effect",
    "External",
    "For",
    "Function",
    "Info",
    "Jump",
    "Kernel",
    "Loop",
    "Op",
    "Scope",
    "Site",
    "Slot",
    "Statement",
    "Storage",
    "Type",
    "Uniformity",
    "Value",
    "Where",
    "inputs",
    "loops",
    "operations",
    "outputs",
    "types",
    "walk",
]
