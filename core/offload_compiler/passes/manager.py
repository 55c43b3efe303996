"""Runs passes, each of which can be switched off, dumped or verified by its name."""

import sys
from collections.abc import Callable, Iterable
from typing import Generic, Protocol, TypeVarTuple

from offload.errors import SettingsError, did_you_mean
from offload_compiler import ir
from offload_compiler.switches import ALL, DISABLE, DUMP, VERIFY, switches

Context = TypeVarTuple("Context")


class Named(Protocol):
    name: str
    is_required: bool


class Pass(Generic[*Context]):
    """A target's own passes have its name in front of theirs, as in `host.speculation`."""

    def __init__(
        self,
        name: str,
        transform: Callable[[ir.Kernel, *Context], ir.Kernel],
        *,
        is_required: bool = False,
    ) -> None:
        self.name = name
        self.transform = transform
        """It returns the very kernel that it was given where it has nothing to do."""
        self.is_required = is_required
        """False for an optimisation."""

    def __call__(self, kernel: ir.Kernel, *context: *Context) -> ir.Kernel:
        if not (self.is_required or switches().disabled.isdisjoint((self.name, ALL))):
            return kernel
        result = self.transform(kernel, *context)
        observe(self.name, result, is_changed=result is not kernel)
        return result


def run_passes(
    passes: Iterable[Pass[*Context]], kernel: ir.Kernel, *context: *Context
) -> ir.Kernel:
    for each in passes:
        kernel = each(kernel, *context)
    return kernel


def observe(name: str, kernel: ir.Kernel, *, is_changed: bool = True) -> None:
    """Dump and verify what a pass has made, if that is asked for."""
    asked = switches()
    if not asked.dumped.isdisjoint((name, ALL)):
        from offload_compiler.ir.printer import format_kernel

        text = f"\n{format_kernel(kernel)}" if is_changed else ": no change"
        print(f"# {kernel.function.name} after {name}{text}", file=sys.stderr)
    if is_changed and not asked.verified.isdisjoint((name, ALL)):
        from offload_compiler.ir.verifier import InvalidIR, verify

        try:
            verify(kernel.function)
        except InvalidIR as error:
            error.add_note(f"after the pass {name}")
            raise


def check_names(prefix: str, passes: Iterable[Named]) -> None:
    """Refuse a name with this target's prefix, or with none, that is not among its passes."""
    known = {each.name: each for each in passes}
    for variable, names in zip((DISABLE, DUMP, VERIFY), switches(), strict=True):
        for name in sorted(names - {ALL}):
            if name.rpartition(".")[0] == prefix and name not in known:
                advice = did_you_mean(name, known)
                raise SettingsError(f"{variable} names {name!r}, which is not a pass; {advice}")
            if variable == DISABLE and name in known and known[name].is_required:
                raise SettingsError(
                    f"{variable} names {name!r}, without which no code can be made; take it out"
                )
