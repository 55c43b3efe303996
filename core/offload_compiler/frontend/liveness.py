"""Which variables may still be read at each point where paths meet. Only those are merged."""

import ast
import functools
from collections.abc import Iterable, Sequence

from offload_compiler.frontend import scopes

Names = frozenset[str]


@functools.lru_cache(maxsize=4096)
def read_by(node: ast.AST) -> Names:
    return frozenset(scopes.free_names([node]))


def assigned_in(nodes: Iterable[ast.AST]) -> Names:
    return frozenset(scopes.assigned(nodes))


def _overwritten(targets: Iterable[ast.expr]) -> Names:
    names: set[str] = set()
    for target in targets:
        if isinstance(target, ast.Name):
            names.add(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            names |= _overwritten(target.elts)
    return frozenset(names)


class Liveness:
    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.at_head: dict[ast.stmt, Names] = {}
        """For a loop: at the start of each round."""
        self.at_else: dict[ast.stmt, Names] = {}
        self.at_handlers: dict[ast.stmt, Names] = {}
        self.at_finally: dict[ast.stmt, Names] = {}
        self._if_raised: Names = frozenset()
        """What the handlers and the `finally` blocks around a statement may read."""
        self._loops: list[ast.stmt] = []
        self._before_all(body, frozenset())
        if cells := scopes.cells(body):
            for table in (
                self.after,
                self.at_head,
                self.at_else,
                self.at_handlers,
                self.at_finally,
            ):
                table.update({node: names | cells for node, names in table.items()})

    def _before_all(self, statements: Sequence[ast.stmt], live: Names) -> Names:
        live |= self._if_raised
        for statement in reversed(statements):
            self.after[statement] = live
            live = self._before(statement, live) | self._if_raised
        return live

    def _before(self, node: ast.stmt, live: Names) -> Names:
        match node:
            case ast.If():
                arms = self._before_all(node.body, live) | self._before_all(node.orelse, live)
                return read_by(node.test) | arms
            case ast.While() | ast.For():
                return self._before_loop(node, live)
            case ast.Try():
                return self._before_try(node, live)
            case ast.Break():
                return self.after[self._loops[-1]]
            case ast.Continue():
                return self.at_head[self._loops[-1]]
            case ast.Return() | ast.Raise():
                return read_by(node)
            case ast.Assign():
                return read_by(node) | (live - _overwritten(node.targets))
            case ast.AnnAssign(value=ast.expr()):
                return read_by(node) | (live - _overwritten([node.target]))
            case ast.FunctionDef():
                return read_by(node) | (live - {node.name})
            case ast.AugAssign():
                return read_by(node) | _overwritten([node.target]) | live
        return read_by(node) | live

    def _before_try(self, node: ast.Try, live: Names) -> Names:
        outer = self._if_raised
        if node.finalbody:
            if_raised = self._before_all(node.finalbody, frozenset())
            ways = [
                table[loop] for loop in self._loops[-1:] for table in (self.after, self.at_head)
            ]
            self.at_finally[node] = self._before_all(node.finalbody, live.union(*ways))
            live, self._if_raised = live | if_raised, if_raised
        self.after[node] = live
        self.at_else[node] = self._before_all(node.orelse, live)
        handlers = [self._before_all(handler.body, live) for handler in node.handlers]
        self._if_raised = self.at_handlers[node] = self._if_raised.union(*handlers)
        live = self._before_all(node.body, self.at_else[node])
        self._if_raised = outer
        return live.union(*(read_by(handler.type) for handler in node.handlers if handler.type))

    def _before_loop(self, node: ast.While | ast.For, live: Names) -> Names:
        head = self.at_else[node] = self._before_all(node.orelse, live)
        if isinstance(node, ast.While):
            is_endless = isinstance(node.test, ast.Constant) and node.test.value
            head = frozenset() if is_endless else head | read_by(node.test)
        head |= self.at_head.get(node, frozenset()) | self._if_raised
        self._loops.append(node)
        while True:
            self.at_head[node] = head
            body = self._before_all(node.body, head)
            if isinstance(node, ast.For):
                body = (body - _overwritten([node.target])) | read_by(node.target)
            if body <= head:
                break
            head |= body
        self._loops.pop()
        return head | read_by(node.iter) if isinstance(node, ast.For) else head
