"""Generators of random numbers, which only a region of an `ol.jit` function has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.frontend.builtins.registry import builtin
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import Keywords, Kind
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import AnyValue, Composite, Static, Struct, View, describe
from offload_compiler.ir import types
from offload_compiler.stdlib.draws.engines import NOT_DRAWN, Engine
from offload_compiler.stdlib.draws.methods import METHODS


@dataclass(frozen=True, eq=False)
class RandomGenerator(Composite):
    """Its kind names its class, and its one item is an Engine."""

    kind: str
    items: tuple[AnyValue]

    def describe(self) -> str:
        return f"a {self.kind}"


@builtin("ambient.generator")
def _generator(
    frame: Frame, interface: Static, engine: Static, words: View, log: AnyValue | None = None, /
) -> AnyValue:
    return RandomGenerator(
        interface.item, (Struct(Engine, (engine, words, Static(None) if log is None else log)),)
    )


@builtin("draws.call_address")
def _call_address(frame: Frame, address: ir.Value, result: Static, *args: ir.Value) -> AnyValue:
    returned = types.of_dtype(np.dtype(result.item))
    assert returned is not None
    return frame.builder.emit("external", [address, *args], [returned], ir.External(None))[0]


class RandomGenerators(Kind[RandomGenerator], of=[RandomGenerator]):
    def call_method(
        self,
        frame: Frame,
        value: RandomGenerator,
        name: str,
        args: Sequence[AnyValue],
        kwargs: Keywords,
    ) -> AnyValue:
        methods, spelled = METHODS[value.kind], f"{value.kind}.{name}"
        if name not in methods:
            raise Refusal(
                f"{spelled}() {NOT_DRAWN}",
                f"draw them ahead of the loop, or use one of {', '.join(sorted(methods))}",
            )
        try:
            return frame.call_unnoted(methods[name], value.items[0], *args, **kwargs)
        except (CompileError, Refusal):
            given = [*map(describe, args), *(f"{k}={describe(v)}" for k, v in kwargs.items())]
            raise Refusal(
                f"{spelled}({', '.join(given)}) {NOT_DRAWN}",
                "draw them ahead of the loop, or give numbers for the parameters, and no options",
            ) from None
