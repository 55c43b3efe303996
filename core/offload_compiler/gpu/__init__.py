"""The lowering that all GPUs share. A plugin adds a Dialect, and a GpuTarget that finishes code.

This module imports no LLVM, so a warm start can ask a target for its identity.
"""

from offload_compiler.gpu.source import Emitted
from offload_compiler.gpu.target import GpuTarget

__all__ = ["Emitted", "GpuTarget"]
