"""What functions may change beyond their own variables, as their sources tell."""

import ast
import functools
import inspect
import types
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple

from offload.errors import CompileError
from offload_compiler.gradients.tracing.reach import Reach, contents_of, names_in
from offload_compiler.gradients.tracing.scopes import Scope, module_of
from offload_compiler.jit.closures import Same, template_of
from offload_compiler.jit.surroundings import Surroundings
from offload_compiler.jit.syntax import walk

_MUTATORS = ("add", "append", "appendleft", "extend", "fill", "insert", "setdefault", "update")
_CALLED_BY_CONTAINERS = ("__hash__", "__eq__", "__lt__")
_INNER: dict[type, str] = {types.MethodType: "__func__", functools.partial: "func"}
_CONSTRUCTORS = ("__init__", "__post_init__")


class _Changes(NamedTuple):
    variables: frozenset[str] = frozenset()
    members: frozenset[str] = frozenset()
    """Attributes, and the items whose keys are spelled out."""


def _changes_of(function: types.FunctionType, *, in_place: bool = False) -> _Changes:
    """The names of what it changes in place, and unless only that is wanted, of what it assigns."""
    return _changes(function.__code__, Same(function.__globals__), in_place)


@functools.lru_cache(1024)
def _changes(code: types.CodeType, namespace: Same, in_place: bool) -> _Changes:
    try:
        body = Surroundings(template_of(code, namespace, {})).body
    except CompileError:
        return _Changes()
    variables, members = set[str](), set[str]()
    for node in walk(body):
        target = _written_by(node) or (None if in_place else _assigned_by(node))
        while isinstance(target, ast.Subscript) and _key_of(target) is None:
            target = target.value
        if isinstance(target, ast.Name):
            variables.add(target.id)
        elif (name := getattr(target, "attr", None) or _key_of(target)) is not None:
            members.add(name)
    return _Changes(frozenset(variables), frozenset(members))


def _written_by(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Call(ast.Attribute(attr="copyto" | "at"), [target, *_]):
            return target
        case ast.Call(ast.Attribute(target, name)) if name in _MUTATORS:
            return target
        case ast.keyword("out", target) | ast.AugAssign(target):
            return target
        case ast.Subscript(target, ctx=ast.Store()) if _key_of(node) is None:
            return target
    return None


def _assigned_by(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Call(ast.Attribute(attr="__setattr__"), [_, ast.Constant(str(name)), _]):
            return ast.Attribute(node, name)
    return node if isinstance(getattr(node, "ctx", None), ast.Store) else None


def _key_of(node: ast.AST | None) -> str | None:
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
            found |= _changes_of(function).members
            names += (names_in(function.__code__) & members.keys()).difference(names)
    return frozenset(found)


def changed_by_any(scope: Scope, reach: Reach) -> list[Any]:
    """What its functions may assign or change. A method counts only if something names it."""
    values, functions = reach.seen.values(), _functions_in(scope, reach)
    called = {name for each in functions for name in names_in(each.__code__)}
    called |= {getattr(each, "__name__", "") for each in values if type(each) is types.MethodType}
    methods = {id(m) for each in values if isinstance(each, type) for m in vars(each).values()}
    running = [
        each
        for each in functions
        if id(each) not in methods or each.__name__ in called or each.__name__.startswith("__")
    ]
    return _changed(scope, reach, running, in_place=False)


def written_by_callbacks(scope: Scope, reach: Reach, given: Sequence[Any]) -> list[Any]:
    """The arrays that the functions among the arguments of a call may write."""
    if not (running := [each for each in _callbacks(given) if scope.owns(module_of(each))]):
        return []
    others = _functions_in(scope, reach)
    for function in running:
        names = names_in(function.__code__).union(function.__code__.co_freevars)
        running += [each for each in others if each.__name__ in names and each not in running]
    found = _changed(scope, reach, running, in_place=True)
    if any(map(_writes_an_argument, running)):
        found += [each for each in given if not callable(each)]
    return Reach(scope, found).arrays


def _callbacks(values: Iterable[Any]) -> Iterator[types.FunctionType]:
    for value in values:
        while inner := _INNER.get(type(value)):
            value = getattr(value, inner)
        if type(value) is types.FunctionType:
            yield value
        elif callable(value) and type(method := type(value).__call__) is types.FunctionType:
            yield method


def _writes_an_argument(function: types.FunctionType) -> bool:
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return not _changes_of(function, in_place=True).variables.isdisjoint(parameters)


def _functions_in(scope: Scope, reach: Reach) -> list[types.FunctionType]:
    return [
        each
        for each in reach.seen.values()
        if type(each) is types.FunctionType
        and scope.owns(module_of(each))
        and each.__name__ not in _CONSTRUCTORS
    ]


def _changed(scope: Scope, reach: Reach, functions: Iterable[Any], *, in_place: bool) -> list[Any]:
    found, members = list[Any](), set[str]()
    for function in functions:
        members |= (changes := _changes_of(function, in_place=in_place)).members
        found += _variables(function, changes.variables)
    for holder in reach.seen.values() if members else ():
        found += _members(scope, holder, members)
    return found


def _variables(function: types.FunctionType, names: Set[str]) -> Iterator[Any]:
    code = function.__code__
    cells = zip(code.co_freevars, map(contents_of, function.__closure__ or ()), strict=True)
    parameters = code.co_varnames[: code.co_argcount]
    defaults = zip(parameters[::-1], (function.__defaults__ or ())[::-1], strict=False)
    own = dict([*cells, *defaults, *(function.__kwdefaults__ or {}).items()])
    for name in names:
        if name in own or name in code.co_names:
            yield own.get(name, function.__globals__.get(name))


def _members(scope: Scope, holder: Any, names: Set[str]) -> Iterator[Any]:
    if isinstance(holder, dict):
        yield from (dict.get(holder, name) for name in names)
    elif isinstance(holder, types.FunctionType | types.SimpleNamespace) or scope.owns(
        _module_of(holder)
    ):
        for name in names:
            member = inspect.getattr_static(holder, name, None)
            is_slot = type(member) is types.MemberDescriptorType and not isinstance(holder, type)
            yield getattr(holder, name, None) if is_slot else member


def _module_of(value: Any) -> str:
    if type(value) is types.ModuleType:
        return value.__name__
    return str((value if isinstance(value, type) else type(value)).__module__)
