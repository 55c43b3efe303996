"""The typed IR: SSA values, with structured control flow made of Block, Loop and Jump.

- A Jump leaves an enclosing Block, and gives it its results. No Block ends any other way.
- A Loop repeats until a Jump leaves it.
- A value is seen only within the list of statements that defines it.

Every pure operation is total: it neither traps nor is undefined, so it may run speculatively.
"""

from offload_compiler.ir import types
from offload_compiler.ir.builder import Builder
from offload_compiler.ir.nodes import (
    ACCESSES,
    COLLECTIVES,
    COMPARISONS,
    PURE,
    Access,
    Address,
    ArrayParameter,
    Block,
    Const,
    External,
    Function,
    Jump,
    Kernel,
    Loop,
    Op,
    Site,
    Statement,
    Storage,
    Value,
    Where,
    inputs,
    operations,
    walk,
)
from offload_compiler.ir.types import Type

__all__ = [
    "ACCESSES",
    "COLLECTIVES",
    "COMPARISONS",
    "PURE",
    "Access",
    "Address",
    "ArrayParameter",
    "Block",
    "Builder",
    "Const",
    "External",
    "Function",
    "Jump",
    "Kernel",
    "Loop",
    "Op",
    "Site",
    "Statement",
    "Storage",
    "Type",
    "Value",
    "Where",
    "inputs",
    "operations",
    "types",
    "walk",
]
