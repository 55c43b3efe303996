"""Rewrites a function's statements, so that all that may compute on a value is a call of a tool.

a, b = f(x[0] * 2)          a, b = unpacked(site, callee(site, f)(mul(site, item(site, x, 0), 2)))
"""

import ast
from collections.abc import Callable, Sequence, Set
from typing import Any

from offload_compiler.frontend.operator_names import BINARY_NAMES, COMPARISON_NAMES, UNARY_NAMES
from offload_compiler.jit import flow
from offload_compiler.jit.statements import PLACE
from offload_compiler.jit.syntax import (
    PREFIX,
    clone,
    expression,
    find,
    indices_of,
    literal,
    replaced,
    root_of,
    statements,
    walk,
)

TOOL = f"{PREFIX}traced_"
"""Starts the name of each tool."""
MARK = f"{TOOL}truth"
"""Every rewritten function and generator refers to it."""
_OF_THE_PROGRAM = tuple(PREFIX + name for name in ("fused", "region", "taken", "type", "locals"))
"""What a host program adds that needs no tracing."""
TESTS_OF_EQUALITY = ("allclose", "array_equal", "array_equiv", "isclose")
_CALL_METHODS = (ast.MatchClass, ast.MatchSequence, ast.MatchMapping)

Pattern = tuple[Any, ...]
"""What a target unpacks. An item is None for a name, `...` for a star, or another pattern."""


def _pattern_of(target: ast.AST | None) -> Any:
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(_pattern_of, target.elts))
    return ... if isinstance(target, ast.Starred) else None


def _is_the_programs(node: ast.AST) -> bool:
    while isinstance(node, ast.Compare):
        node = node.left
    return (root_of(node) or "").startswith(_OF_THE_PROGRAM)


def _is_constant_view(node: ast.Subscript) -> bool:
    """As `u[1:-1, 0]` is. The tape need not hear of an array's views."""
    slices = [each for each in indices_of(node) if isinstance(each, ast.Slice)]
    bounds = [bound for each in slices for bound in (each.lower, each.upper, each.step) if bound]
    numbers = [each for each in indices_of(node) if each not in slices] + bounds
    are_integers = all(type(literal(each)) is int for each in numbers)
    return bool(slices) and are_integers and isinstance(node.value, ast.Name)


def _as_test(name: str, left: ast.expr, right: ast.expr) -> str:
    """The tool for an operator, where that may find a variable equal to what a memo keeps."""
    is_constant = any(isinstance(e, ast.Constant) or literal(e) is not None for e in (left, right))
    return f"test_{name}" if name in ("eq", "ne", "sub") and not is_constant else name


def tests_equality(node: ast.AST) -> bool:
    """Of two variables, as a memo would: also by a function, or by the size of their difference."""
    match node:
        case ast.Call(ast.Attribute(attr=name)):
            return name in TESTS_OF_EQUALITY
        case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[right]):
            if literal(right) is None:
                return True
    differences = find(ast.BinOp, [node]) if isinstance(node, ast.Compare) else ()
    return any(type(each.op) is ast.Sub and literal(each.right) is None for each in differences)


class Rewriter(ast.NodeTransformer):
    """`site_of` names a node's site. `first` is the parameter that a bare `super()` means."""

    def __init__(self, site_of: Callable[[Any], str], first: str | None) -> None:
        self._site_of, self._first = site_of, first
        self._held = 0
        self._may_hold = True
        """Whether `:=` is allowed here."""
        self._declared: Set[str] = frozenset()
        self._compared: set[ast.AST] = set()

    def rewritten(self, definition: ast.FunctionDef) -> ast.FunctionDef:
        self._declared = flow.declared_in(definition.body)
        body = [*statements(MARK, definition), *self._block(clone(definition.body))]
        return replaced(definition, body=body)

    def _block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        visited = map(self.visit, body)
        return [each for item in visited for each in (item if type(item) is list else [item])]

    def _tool(self, name: str, at: Any, *args: Any) -> ast.Call:
        """An argument that is no node is a constant."""
        parts = [ast.Name(self._site_of(at), ast.Load())]
        parts += [each if isinstance(each, ast.AST) else ast.Constant(each) for each in args]  # type: ignore[misc]
        call = ast.Call(function := ast.Name(TOOL + name, ast.Load()), list(parts), [])
        for node in (call, function, *parts):
            if not hasattr(node, "lineno"):
                ast.copy_location(node, at)
        return call

    def _new_name(self) -> str:
        self._held += 1
        return f"{PREFIX}held{self._held}"

    def _hold(self, value: ast.expr) -> tuple[ast.expr, ast.expr]:
        """The value, which is kept as it is computed, and what reads it again."""
        name = self._new_name()
        return expression(f"({name} := X)", value, X=value), expression(name, value)

    def _without_holding(self, visit: Callable[[Any], Any], node: Any) -> Any:
        before, self._may_hold = self._may_hold, False
        try:
            return visit(node)
        finally:
            self._may_hold = before

    def _test(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp):
            return replaced(node, values=list(map(self._test, node.values)))
        if isinstance(node, ast.Compare | ast.Constant) or _is_the_programs(node):
            return self.visit(node)  # type: ignore[no-any-return]
        return self._tool("truth", node, self.visit(node))

    def _key(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Tuple):
            return replaced(node, elts=list(map(self._key, node.elts)))
        if not isinstance(node, ast.Slice):
            return self.visit(node)  # type: ignore[no-any-return]
        parts = (node.lower, node.upper, node.step)
        a, b, c = (expression("None", node) if each is None else self.visit(each) for each in parts)
        return expression(f"{TOOL}slice(A, B, C)", node, A=a, B=b, C=c)

    def _iterated(self, iterable: ast.expr, target: ast.expr | None = None) -> ast.expr:
        if (pattern := _pattern_of(target)) is None:
            return self._tool("iterable", iterable, self.visit(iterable))
        return self._tool("each_unpacked", iterable, self.visit(iterable), pattern)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id == PLACE:
            return self._tool("place", node)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        name = BINARY_NAMES[type(node.op)]
        if node in self._compared:  # as in `norm(x - last) < tolerance`
            name = _as_test(name, node.left, node.right)
        return self._tool(name, node, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return replaced(node, operand=self._test(node.operand))
        if literal(node) is not None:
            return node
        return self._tool(UNARY_NAMES[type(node.op)], node, self.visit(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        *earlier, result = map(self.visit, node.values)
        if not self._may_hold:
            return replaced(node, values=[*earlier, result])
        text = "REST if TEST else HELD" if type(node.op) is ast.And else "HELD if TEST else REST"
        for value in reversed(earlier):
            kept, held = self._hold(value)
            test = self._tool("truth", value, kept)
            result = expression(text, node, REST=result, TEST=test, HELD=held)
        return result  # type: ignore[no-any-return]

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if _is_the_programs(node) or (node.ops[1:] and not self._may_hold):
            return self.generic_visit(node)
        self._compared.update(find(ast.BinOp, [node]))
        left, links = self.visit(node.left), []
        for number, relation in enumerate(node.ops, start=1):
            right = following = self.visit(node.comparators[number - 1])
            if number < len(node.ops):
                right, following = self._hold(right)
            if isinstance(relation, ast.In | ast.NotIn):
                right = self._tool("container", node, right)
            if (name := COMPARISON_NAMES.get(type(relation))) is not None:
                links.append(self._tool(_as_test(name, left, right), node, left, right))
            else:
                links.append(replaced(node, left=left, ops=[relation], comparators=[right]))  # type: ignore[arg-type]
            left = following
        return ast.copy_location(ast.BoolOp(ast.And(), [*links]), node) if links[1:] else links[0]

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        if _is_the_programs(node):
            return node
        if getattr(node.value, "id", "") == f"{PREFIX}keys":
            return self._key(node.slice)
        view = clone(node) if _is_constant_view(node) else None
        holder, key = self.visit(node.value), self._key(node.slice)
        if not isinstance(node.ctx, ast.Load):
            return replaced(node, value=self._tool("items_of", node, holder), slice=key)
        item = self._tool("item", node, holder, key)
        if view is None:
            return item
        text = f"VIEW if {TOOL}type(HOLDER) is {TOOL}ndarray else ITEM"
        return expression(text, node, VIEW=view, HOLDER=clone(holder), ITEM=item)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_mangled_later = node.attr.startswith("__") and not node.attr.endswith("__")
        if _is_the_programs(node) or is_mangled_later:
            return self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return self._tool("attribute", node, self.visit(node.value), node.attr)
        return replaced(node, value=self._tool("attributes_of", node, self.visit(node.value)))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "id", "")
        if name == "super" and not node.args and self._first:
            return expression(f"super(__class__, {self._first})", node)
        self.generic_visit(node)
        if _is_the_programs(node.func):
            return node
        if name in ("eval", "exec"):
            scopes = (expression(f"{TOOL}{each}()", node) for each in ("globals", "locals"))
            return replaced(node, func=self._tool("evaluator", node, node.func, *scopes))
        return replaced(node, func=self._tool("callee", node, node.func))

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        value = self.visit(node.value)
        return replaced(node, value=value if node.arg else self._tool("mapping", node, value))

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        self.generic_visit(node)
        pairs = zip(node.keys, node.values, strict=True)
        return replaced(node, values=[v if k else self._tool("mapping", v, v) for k, v in pairs])

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        return replaced(node, value=self._iterated(node.value))

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        return replaced(node, value=self._iterated(node.value))

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return self._tool("joined", node, *map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        value, spec = self.visit(node.value), self.visit(node.format_spec or ast.Constant(""))
        return self._tool("formatted", node, value, node.conversion, spec)

    def _with_test(self, node: Any) -> ast.AST:
        test, node.test = node.test, ast.Constant(True)
        self.generic_visit(node)
        return replaced(node, test=self._test(test))  # type: ignore[no-any-return]

    visit_If = visit_IfExp = visit_While = visit_Assert = _with_test

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        iterable = self._without_holding(lambda each: self._iterated(each, node.target), node.iter)
        ifs = [*map(self._test, node.ifs), expression(MARK, node.iter)]
        target = self._without_holding(self.visit, node.target)
        return ast.comprehension(
            target, node.iter if node.is_async else iterable, ifs, node.is_async
        )

    def visit_For(self, node: ast.For) -> ast.AST:
        iterable = self._iterated(node.iter, node.target)
        body, orelse = self._block(node.body), self._block(node.orelse)
        target = self.visit(node.target)
        return replaced(node, target=target, iter=iterable, body=body, orelse=orelse)

    def visit_Assign(self, node: ast.Assign) -> Any:
        patterns = list(map(_pattern_of, node.targets))
        is_spelled_out = isinstance(node.value, ast.Tuple) and not any(
            type(part) is tuple for pattern in patterns for part in pattern or ()
        )
        match node.targets:
            case [ast.Subscript() as target]:
                parts = self.visit(node.value), self.visit(target.value), self._key(target.slice)
                return statements("X", node, X=self._tool("assign_item", node, *parts))
            case [ast.Name(name)] if name in self._declared:
                return replaced(node, value=self._tool("assigned", node, self.visit(node.value)))
        if is_spelled_out or not any(patterns):
            return self.generic_visit(node)
        if not node.targets[1:]:
            value = self._tool("unpacked", node, self.visit(node.value), patterns[0])
            return replaced(node, targets=[self.visit(node.targets[0])], value=value)
        name = self._new_name()
        each = [replaced(node, targets=[t], value=expression(name, node)) for t in node.targets]
        return self._block([*statements(f"{name} = X", node, X=node.value), *each])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return node
        return replaced(node, target=self.visit(node.target), value=self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        name, target = f"i{BINARY_NAMES[type(node.op)]}", node.target
        if isinstance(target, ast.Name):
            old = replaced(target, ctx=ast.Load())
            value = self._tool(name, node, old, self.visit(node.value))
            return ast.copy_location(ast.Assign([target], value), node)
        holder = self.visit(target.value)
        is_sum = name in ("iadd", "isub") and not find(
            ast.Call | ast.Yield | ast.Await, [node.value]
        )
        if is_sum and isinstance(target, ast.Subscript):  # the value can then be computed first
            parts = holder, self._key(target.slice), self.visit(node.value), name
            return statements("X", node, X=self._tool("add_to_item", node, *parts))
        if isinstance(target, ast.Subscript):
            update = self._tool("item_update", node, holder, self._key(target.slice))
        else:
            update = self._tool("attribute_update", node, holder, target.attr)
        return statements(f"U({TOOL}{name}, X)", node, U=update, X=self.visit(node.value))

    def visit_With(self, node: ast.With) -> ast.AST:
        first, *others = node.items
        body: list[ast.stmt] = [replaced(node, items=others)] if others else node.body
        target = first.optional_vars
        if _pattern_of(target):
            name = self._new_name()
            body = [*statements(f"T = {name}", node, T=target), *body]
            target = ast.copy_location(ast.Name(name, ast.Store()), node)
        manager = self._tool("managed", first.context_expr, self.visit(first.context_expr))
        item = ast.withitem(manager, target and self.visit(target))
        return replaced(node, items=[item], body=self._block(body))

    def visit_Match(self, node: ast.Match) -> Any:
        """A pattern runs methods and properties where no tool sees them."""
        subject, name = self.visit(node.subject), self._new_name()
        for case in node.cases:
            case.guard, case.body = case.guard and self._test(case.guard), self._block(case.body)
        if not any(isinstance(n, _CALL_METHODS) for n in walk(c.pattern for c in node.cases)):
            return replaced(node, subject=subject)
        for case in node.cases:
            lines = [
                f"{each} = {name}.result({each})" for each in sorted(flow.assigns(case.pattern))
            ]
            case.body[:0] = statements("\n".join(lines) or f"{name}.result(None)", case.pattern)
        watch = statements(f"{name} = X", node, X=self._tool("matched", node.subject, subject))
        return [*watch, replaced(node, subject=expression(f"{name}.subject", node))]

    def _definition(self, node: Any) -> ast.AST:
        """A nested function is rewritten when it is called. Its defaults are computed here."""
        node.args.defaults = list(map(self.visit, node.args.defaults))
        node.args.kw_defaults = [each and self.visit(each) for each in node.args.kw_defaults]
        return self._decorated(node)

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _definition

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.body = self._without_holding(self._block, node.body)
        return self._decorated(node)

    def _decorated(self, node: Any) -> ast.AST:
        if decorators := getattr(node, "decorator_list", None):
            node.decorator_list = [self._tool("callee", d, self.visit(d)) for d in decorators]
        return node  # type: ignore[no-any-return]
