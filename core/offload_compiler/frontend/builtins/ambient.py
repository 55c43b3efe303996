"""The primitives of `stdlib/ambient.py`. What a frame is provided with, each call hands on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offload_compiler.api.generators import as_draw
from offload_compiler.frontend import numba_rules
from offload_compiler.frontend.builtins.registry import builtin
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import Keywords, kind_of
from offload_compiler.frontend.values import NONE, AnyValue, Static


def _key(captured: object) -> str:
    return f"<{id(captured)}>"


def is_key(name: str) -> bool:
    """Among a function's arguments."""
    return name.startswith("<")


@builtin("ambient.provide")
def _provide(frame: Frame, captured: Static, value: AnyValue, /) -> AnyValue:
    frame.ambient[_key(captured.item)] = value
    return NONE


def call(frame: Frame, callee: Any, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue | None:
    """None unless the frame is provided with something for it."""
    if (draw := as_draw(callee)) is None:
        return None if args or kwargs else frame.ambient.get(_key(callee))
    if (generator := frame.ambient.get(_key(draw[0]))) is None:
        return None
    return kind_of(generator).call_method(frame, generator, draw[1], args, kwargs)


@builtin("ambient.take_numbas_types")
def _take_numbas_types(frame: Frame, error_model: Static, /, **declared: Any) -> AnyValue:
    frame.numba = frame.unit.numba = error_model.item
    frame.checks_numbers = False
    frame.declared = {name: np.dtype(kind.item) for name, kind in declared.items()}
    for name, binding in frame.variables.items():
        frame.variables[name] = binding._replace(
            value=numba_rules.assigned(frame, name, binding.value)
        )
    return NONE
