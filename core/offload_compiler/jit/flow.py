"""Which variables statements read and assign, and which are still needed after each."""

import ast
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from offload_compiler.jit.syntax import (
    COMPREHENSIONS,
    FUNCTIONS,
    SCOPES,
    parameters_of,
    walk,
)

Names = frozenset[str]
NO_NAMES: Names = frozenset()


def reads(*nodes: Any) -> Names:
    """With those that nested functions and comprehensions take from around them."""
    found: set[str] = set()
    for node in walk(filter(None, nodes), SCOPES):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
        elif isinstance(node, SCOPES):
            found |= free_in(node)
    return frozenset(found)


def free_in(scope: Any) -> Names:
    if isinstance(scope, COMPREHENSIONS):
        own = assigns(*(each.target for each in scope.generators))
        return reads(*ast.iter_child_nodes(scope)) - own | reads(scope.generators[0].iter)
    if not isinstance(scope, FUNCTIONS):
        return reads(*ast.iter_child_nodes(scope))
    body = scope.body if isinstance(scope.body, list) else [scope.body]
    outer = declared_in(body)
    own = (assigns(*body) | set(parameters_of(scope.args))) - outer
    return reads(*body) - own | outer | reads(scope.args, *getattr(scope, "decorator_list", ()))


def declared_in(body: Iterable[ast.AST]) -> Names:
    """By `global` and `nonlocal`."""
    found = (node for node in walk(body, SCOPES) if isinstance(node, ast.Global | ast.Nonlocal))
    return frozenset(name for node in found for name in node.names)


def bindings(*nodes: Any) -> list[str]:
    """A name for each place that may assign or delete it."""
    found: list[str] = []
    for node in walk(nodes, SCOPES):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.append(node.id)
        elif isinstance(node, ast.alias):
            found.append((node.asname or node.name).partition(".")[0])
        elif isinstance(node, COMPREHENSIONS):
            inner = walk([node], FUNCTIONS)
            found += [each.target.id for each in inner if isinstance(each, ast.NamedExpr)]
        elif isinstance(name := getattr(node, "name", getattr(node, "rest", None)), str):
            found.append(name)
    return found


def assigns(*nodes: Any) -> Names:
    return frozenset(bindings(*nodes))


def _surely_assigns(*targets: ast.AST) -> Names:
    found = walk(targets, (ast.Subscript, ast.Attribute))
    return frozenset(node.id for node in found if isinstance(node, ast.Name))


class Ways(NamedTuple):
    """What is needed on each way out of a statement but the usual one."""

    broken: Names = NO_NAMES
    continued: Names = NO_NAMES
    raised: Names = NO_NAMES
    """Also after a `return`."""


class Liveness:
    def __init__(self) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.raised: dict[ast.stmt, Names] = {}
        """What a handler, or the caller, can still see if the statement raises."""

    def before(self, body: Sequence[ast.stmt], live: Names, ways: Ways) -> Names:
        for node in reversed(body):
            self.after[node], self.raised[node] = live | ways.raised, ways.raised
            live = self._before(node, live, ways) | ways.raised
        return live

    def _before(self, node: ast.stmt, live: Names, ways: Ways) -> Names:
        match node:
            case ast.If():
                arms = self.before(node.body, live, ways) | self.before(node.orelse, live, ways)
                return reads(node.test) | arms
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._before_loop(node, live, ways)
            case ast.With() | ast.AsyncWith():  # it may swallow an exception
                inside = self.before(node.body, live, ways._replace(raised=ways.raised | live))
                return reads(*node.items) | inside
            case ast.Try() | ast.TryStar():
                return self._before_try(node, live, ways)
            case ast.Match():
                for case in node.cases:
                    live |= self.before(case.body, live, ways) | reads(case.pattern, case.guard)
                return reads(node.subject) | live
            case ast.Break() | ast.Continue():
                return ways.broken if isinstance(node, ast.Break) else ways.continued
            case ast.Return() | ast.Raise():
                return reads(node)
            case ast.Assign():
                return live - _surely_assigns(*node.targets) | reads(node)
            case ast.AnnAssign() if node.value:
                return live - _surely_assigns(node.target) | reads(node.value, node.target)
            case ast.FunctionDef():
                return live - {node.name} | reads(node)
        return live | reads(node)

    def _before_loop(self, node: Any, live: Names, ways: Ways) -> Names:
        ended = self.before(node.orelse, live, ways)

        def at_head(again: Names) -> Names:
            inside = self.before(node.body, again, Ways(live, again, ways.raised))
            if isinstance(node, ast.While):
                return ended | inside | reads(node.test)
            return ended | inside - _surely_assigns(node.target) | reads(node.target)

        # What a round needs of the last does not grow with a third, so two passes settle it.
        head = at_head(at_head(ended))
        return head if isinstance(node, ast.While) else head | reads(node.iter)

    def _before_try(self, node: Any, live: Names, ways: Ways) -> Names:
        if node.finalbody:
            live = self.before(node.finalbody, live.union(*ways), ways)
            ways = Ways(*(each | live for each in ways))
        caught = ways.raised.union(
            *(self.before(each.body, live, ways) | reads(each.type) for each in node.handlers)
        )
        ended = self.before(node.orelse, live, ways)
        return self.before(node.body, ended, ways._replace(raised=caught))


def exposed(body: Sequence[ast.stmt], live: Names = NO_NAMES) -> Names:
    """What may be read before these statements assign it. `live` is read at their end."""
    return Liveness().before(body, live, Ways(continued=live))
