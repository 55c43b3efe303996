"""A loop that draws random numbers in order runs twice: to log them, and then from that log.

The adjoint, and any replay, repeat the second run, which leaves the generator alone.
"""

from typing import Any

import numpy as np

from offload_compiler.jit.outlines import Outline
from offload_compiler.jit.syntax import PREFIX, statements
from offload_compiler.stdlib import ambient, results
from offload_compiler.stdlib.draws.engines import Reading, Writing

LOG = f"{PREFIX}log"


def are_drawn(outline: Outline) -> bool:
    return outline.preamble is not None and bool(outline.preamble.why_in_order)


def _put(words: Any, at: int, value: Any, is_alone: bool = False) -> None:
    results.put(words, at, np.array(value.items) if isinstance(value, Writing) else value)


def _with_log(outline: Outline, log: str, tools: dict[str, Any]) -> Outline:
    assert outline.preamble is not None
    lines = f"""
{PREFIX}own_log = {log}
def {PREFIX}generator(interface, engine, words):
    return {PREFIX}logging(interface, engine, words, {PREFIX}own_log)
"""
    body = statements(lines, outline.first) + outline.preamble.body
    tools = outline.preamble.tools | tools | {f"{PREFIX}logging": ambient.generator}
    return outline._replace(preamble=outline.preamble._replace(body=body, tools=tools))


def writing(outline: Outline) -> Outline:
    """Its last output is the log."""
    tools = {f"{PREFIX}Writing": Writing, f"{PREFIX}int64": np.int64, f"{PREFIX}put": _put}
    return _with_log(outline, f"{PREFIX}Writing([{PREFIX}int64(0)])", tools)._replace(
        prologue=[*outline.prologue, *statements(f"{LOG} = {PREFIX}own_log", outline.first)],
        outputs=(*outline.outputs, LOG),
        needed=tuple(each | {LOG} for each in outline.needed),
    )


def reading(outline: Outline) -> Outline:
    """Its last input is the log."""
    made = _with_log(outline, f"{PREFIX}Reading({LOG})", {f"{PREFIX}Reading": Reading})
    return made._replace(inputs=(*outline.inputs, LOG))
