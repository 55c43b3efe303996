"""What a function's syntax alone tells. It is found once, however often that is translated."""

import ast
import functools
from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler.frontend import scopes
from offload_compiler.frontend.liveness import Liveness
from offload_compiler.frontend.source import Source


class Syntax(NamedTuple):
    local_names: frozenset[str]
    defines_functions: bool
    returns: Sequence[ast.Return]
    liveness: Liveness


def syntax_of(source: Source) -> Syntax:
    return _syntax_of(source.definition.args, *source.body)


@functools.lru_cache(maxsize=512)
def _syntax_of(arguments: ast.arguments, *body: ast.stmt) -> Syntax:
    nodes = [node for statement in body for node in ast.walk(statement)]
    return Syntax(
        frozenset([*scopes.parameters(arguments), *scopes.assigned(body)]),
        any(isinstance(node, scopes.FUNCTIONS) for node in nodes),
        [node for node in nodes if isinstance(node, ast.Return)],
        Liveness(body),
    )
