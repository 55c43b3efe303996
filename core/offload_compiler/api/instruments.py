"""How a tool has every kernel compiled in its own way, as `offload check` does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from offload.launch.variant import Variant
    from offload.races.judge import Judge
    from offload.runtime.executable import Executable
    from offload.runtime.timing import Subject
    from offload_compiler import ir
    from offload_compiler.pipeline import Analysis


class Instrument(Protocol):
    def mark(self, kernel: ir.Kernel) -> ir.Kernel:
        """Runs once calls and array operations are loops, before any array is in registers."""

    def code_for(
        self,
        subject: Subject,
        variant: Variant,
        analysis: Analysis,
        options: Mapping[str, Any],
        judge: Judge | None,
    ) -> tuple[Executable, Judge | None]:
        """In place of the cache and the target."""


current: Instrument | None = None
