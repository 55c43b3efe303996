"""What a function's source says that it changes, beyond its own variables."""

import ast
import functools
import types
from typing import Any, NamedTuple

from offload.errors import CompileError
from offload_compiler.gradients.tracing.reach import names_in
from offload_compiler.jit.closures import Same, template_of
from offload_compiler.jit.surroundings import Surroundings
from offload_compiler.jit.syntax import walk

_MUTATORS = frozenset(["add", "append", "appendleft", "extend", "insert", "setdefault", "update"])
_CALLED_BY_CONTAINERS = ("__hash__", "__eq__", "__lt__")


class Changes(NamedTuple):
    variables: frozenset[str] = frozenset()
    """Those that it assigns, or whose contents it changes."""
    members: frozenset[str] = frozenset()
    """The same of attributes, and of the items whose keys are spelled out."""


def changes_of(function: types.FunctionType) -> Changes:
    return _changes(function.__code__, Same(function.__globals__))


@functools.lru_cache(1024)
def _changes(code: types.CodeType, namespace: Same) -> Changes:
    try:
        body = Surroundings(template_of(code, namespace, {})).body
    except CompileError:
        return Changes()
    variables, members = set[str](), set[str]()
    for target in filter(None, map(_target_of, walk(body))):
        while isinstance(target, ast.Subscript) and _key_of(target) is None:
            target = target.value
        if isinstance(target, ast.Name):
            variables.add(target.id)
        elif (name := getattr(target, "attr", None) or _key_of(target)) is not None:
            members.add(name)
    return Changes(frozenset(variables), frozenset(members))


def _target_of(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Call(ast.Attribute(holder, name)) if name in _MUTATORS:
            return holder
        case ast.Call(ast.Attribute(attr="copyto"), [target, *_]):
            return target
        case ast.Call(ast.Attribute(attr="__setattr__"), [_, ast.Constant(str(name)), _]):
            return ast.Attribute(node, name)
    return node if isinstance(getattr(node, "ctx", None), ast.Store) else None


def _key_of(node: ast.AST) -> str | None:
    match node:
        case ast.Subscript(slice=ast.Constant(str(key))):
            return key
    return None


@functools.lru_cache(1024)
def assigned_by_containers(kind: type) -> frozenset[str]:
    """The attributes that its objects may gain when a set, a dict or a list looks at them."""
    members = {name: each for base in kind.__mro__[::-1] for name, each in vars(base).items()}
    found, names = set[str](), list(_CALLED_BY_CONTAINERS)
    for name in names:
        function: Any = members.get(name)
        if isinstance(function, functools.cached_property):
            found.add(name)
            function = function.func
        if type(function := getattr(function, "fget", function)) is types.FunctionType:
            found |= changes_of(function).members
            names += (names_in(function.__code__) & members.keys()).difference(names)
    return frozenset(found)
