"""Finds where a kernel's source overflows in CPython, by watching each of its operations.

CPython goes on there, and a kernel may raise. It shares no code with offload.
"""

import ast
import functools
import operator

import numpy as np

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv"}
_KEEPING_LOW_BITS = (ast.Add, ast.Sub, ast.Mult)
_MASKS = {ast.BitAnd: ("127", "4294967295"), ast.Mod: ("2 ** 32",)}
_FLOAT32 = np.finfo(np.float32)


class Watcher:
    """Each flag tells whether that has happened to any work-item."""

    def __init__(self):
        self.wrapped = False
        """NumPy's scalar arithmetic, in a type that must not."""
        self.wrapped_loudly = False
        """The same, in the value of a variable whose name starts with `loud`."""
        self.passed_64_bits = False
        self.left_float32 = False

    def names(self):
        """What the rewritten source needs among its built-ins."""
        add = functools.partial(self.operation, "add", False)
        return {
            "watcher": self,
            "abs": functools.partial(self.operation, "abs", False),
            "sum": lambda items, start=0: functools.reduce(add, items, start),
        }

    def operation(self, name, is_loud, *operands):
        result = getattr(operator, name)(*operands)
        is_time = any(isinstance(each, np.timedelta64 | np.datetime64) for each in operands)
        is_watched = isinstance(result, np.integer) and result.dtype not in (np.uint32, np.uint64)
        if is_watched and not is_time and int(result) != _exactly(name, operands):
            self.wrapped = True
            self.wrapped_loudly |= is_loud
        return self.value(result)

    def value(self, result):
        self.passed_64_bits |= type(result) is int and not -(2**63) <= result < 2**63
        return result

    def math(self, result):
        is_held = _FLOAT32.smallest_normal.item() <= abs(result) <= _FLOAT32.max.item()
        self.left_float32 |= not (is_held or result == 0)
        return self.value(result)


def _exactly(name, operands):
    return getattr(operator, name)(*map(int, operands))


def watched(source):
    return ast.unparse(ast.fix_missing_locations(_Rewriter().visit(ast.parse(source))))


def _call(method, *args):
    return ast.Call(ast.Attribute(ast.Name("watcher", ast.Load()), method, ast.Load()), [*args], [])


def _operation(name, *operands, is_loud=False):
    return _call("operation", ast.Constant(name), ast.Constant(is_loud), *operands)


class _Rewriter(ast.NodeTransformer):
    def _masked(self, node):
        """What is masked or converted at once may wrap."""
        if not (isinstance(node, ast.BinOp) and isinstance(node.op, _KEEPING_LOW_BITS)):
            return self.visit(node)
        return ast.BinOp(self._masked(node.left), node.op, self._masked(node.right))

    def visit_BinOp(self, node, is_loud=False):
        if type(node.op) in _MASKS and ast.unparse(node.right) in _MASKS[type(node.op)]:
            return ast.BinOp(self._masked(node.left), node.op, node.right)
        self.generic_visit(node)
        if (name := _OPERATORS.get(type(node.op))) is None:
            return _call("value", node)
        return _operation(name, node.left, node.right, is_loud=is_loud)

    def visit_UnaryOp(self, node):
        self.generic_visit(node)
        return _operation("neg", node.operand) if isinstance(node.op, ast.USub) else node

    def visit_Call(self, node):
        name = ast.unparse(node.func)
        if name == "np.uint8":
            return ast.Call(node.func, [self._masked(arg) for arg in node.args], [])
        return _call("math" if name.startswith("math.") else "value", self.generic_visit(node))

    def visit_Assign(self, node):
        if ast.unparse(node.targets[0]).startswith("loud") and isinstance(node.value, ast.BinOp):
            return ast.Assign(node.targets, self.visit_BinOp(node.value, is_loud=True))
        return self.generic_visit(node)

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        if (name := _OPERATORS.get(type(node.op))) is None:
            return node
        steps, target = [], ast.unparse(node.target)
        if isinstance(node.target, ast.Subscript):  # its parts are evaluated once
            key = ast.Subscript(ast.parse("np.s_").body[0].value, node.target.slice, ast.Load())
            parts = f"_holder, _key = {ast.unparse(node.target.value)}, {ast.unparse(key)}"
            steps, target = ast.parse(parts).body, "_holder[_key]"
        (update,) = ast.parse(f"{target} = {target}").body
        update.value = _operation(f"i{name}", update.value, node.value)
        return [*steps, update]
