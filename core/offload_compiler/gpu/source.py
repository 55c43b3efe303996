"""What passes between the steps of a compilation through LLVM."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from offload.backend.target import Compiled, Facts

if TYPE_CHECKING:
    from offload_compiler import ir
    from offload_compiler.gpu.function import CallSites

Options = Mapping[str, Any]


class Source(NamedTuple):
    module: str | bytes
    """Our own IR as text, or bitcode from anywhere."""
    externals: tuple[ir.External, ...] = ()


class Emitted(NamedTuple):
    code: bytes
    llvm: str = ""
    assembly: str = ""


class Steps(Protocol):
    """As much of a GpuTarget as finishing and explaining code take."""

    kind: str
    triple: str
    processor: str

    @property
    def is_fragile(self) -> bool: ...

    def lower(
        self,
        kernels: Mapping[str, Any],
        options: Options,
        calls: CallSites | None = None,
        *,
        is_whole: bool = True,
    ) -> tuple[Source, Facts]: ...

    def emit(self, source: Source, options: Options, *, listings: bool) -> Emitted: ...

    def compile(self, kernels: Mapping[str, Any], options: Options) -> Compiled: ...
