"""Lets a region call the methods of any object, as functions nested in its kernel.

    y[i] = self.scaled(x[i])        def self·scaled(v): return v * self.factor
                                    y[i] = self·scaled(x[i])

What is left of the object is then only its attributes, which `inputs.py` brings in.
"""

import ast
import inspect
from typing import Any

from offload.errors import CompileError
from offload_compiler.jit import flow
from offload_compiler.jit.outlines import Outline
from offload_compiler.jit.surroundings import Surroundings, plain_function
from offload_compiler.jit.syntax import DOT, clone, expression, find, replaced, walk


def with_methods(outline: Outline, root: str, holder: Any) -> tuple[Outline, frozenset[str]] | None:
    """And their names. None if it uses none that can be nested."""
    nested: dict[str, ast.stmt] = {}
    spellings: dict[str, str] = {}
    defined = flow.assigns(*outline.prologue)
    for node in walk([*outline.prologue, *outline.body]):
        if not _is_member(node, root) or node.attr in spellings:
            continue
        member, name = inspect.getattr_static(holder, node.attr, None), f"{root}{DOT}{node.attr}"
        is_property = type(member) is property
        function = plain_function(member.fget if is_property else member)
        if function is None or node.attr in getattr(holder, "__dict__", ()):
            continue
        if name not in defined:
            if (definition := _as_nested(outline.around, function, root, name)) is None:
                return None
            nested[name] = definition
        spellings[node.attr] = name + "()" * is_property

    def change(node: Any) -> Any:
        is_ours = _is_member(node, root) and isinstance(node.ctx, ast.Load)
        return (
            expression(spellings[node.attr], node) if is_ours and node.attr in spellings else None
        )

    def is_assigned(node: Any) -> bool:
        return node.attr in spellings and not isinstance(node.ctx, ast.Load)

    if not spellings or any(_is_member(n, root) and is_assigned(n) for n in walk(outline.body)):
        return None
    prologue = clone([*outline.prologue, *nested.values()], change)
    return outline._replace(prologue=prologue, body=clone(outline.body, change)), frozenset(
        spellings
    )


def _is_member(node: ast.AST, root: str) -> bool:
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == root


def _as_nested(around: Surroundings, function: Any, root: str, name: str) -> ast.stmt | None:
    """None if its names would mean something else there, or if it assigns an attribute."""
    if function.__globals__ is not around.function.__globals__ or function.__closure__:
        return None
    try:
        method = Surroundings(function)
    except CompileError:
        return None
    definition, arguments = method.definition, method.definition.args
    if type(definition) is not ast.FunctionDef or arguments.posonlyargs or not arguments.args:
        return None
    own, *others = arguments.args
    outer = {*around.locals, *around.function.__code__.co_freevars, *around.declared}
    is_clear = not (
        (flow.reads(*method.body) - method.locals) & outer
        or (root in method.locals and root != own.arg)
        or own.arg in flow.assigns(*method.body)
        or flow.reads(*arguments.defaults, *arguments.kw_defaults)
        or any(not isinstance(node.ctx, ast.Load) for node in find(ast.Attribute, method.body))
    )

    def change(node: Any) -> Any:
        if isinstance(node, ast.arg):
            return replaced(node, annotation=None)
        return replaced(node, id=root) if getattr(node, "id", None) == own.arg else None

    bare = replaced(definition, name=name, decorator_list=[], returns=None)
    return (
        clone(replaced(bare, args=replaced(arguments, args=others)), change) if is_clear else None
    )
