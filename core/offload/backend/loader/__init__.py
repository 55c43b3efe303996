"""Loads host code, for the host's backend and for the fast path, which GPUs use without it.

Our code is an ELF shared object on every system. Linux's own loader takes it, so that debuggers and
profilers know its symbols. Elsewhere `mapping` does.
"""

from offload.backend.loader.library import Library, keep_for_good

__all__ = ["Library", "keep_for_good"]
