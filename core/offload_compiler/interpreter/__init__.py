"""OFFLOAD_INTERPRET=1: kernels run as Python, one work-item at a time, so a debugger works.

The source is rewritten just enough to apply a kernel's own rules where they differ from Python's.
The compiler's front end runs first: it refuses what it always does, and says where types merge.
"""

from offload_compiler.interpreter.launch import Interpreted

__all__ = ["Interpreted"]
