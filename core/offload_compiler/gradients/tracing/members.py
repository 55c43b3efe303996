"""Attributes: reading, assigning and updating them."""

import collections
import functools
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload_compiler.gradients.levels import current
from offload_compiler.gradients.rules import find
from offload_compiler.gradients.tracing.calls import (
    are_plain,
    as_plain,
    by_rule,
    callee,
    has_own,
    is_traceable,
    special,
    stands_in_for,
)
from offload_compiler.gradients.tracing.changes import assigned_by_containers
from offload_compiler.gradients.tracing.following import tool
from offload_compiler.gradients.tracing.items import NUMERIC, is_indexable
from offload_compiler.gradients.tracing.libraries import FORTRAN
from offload_compiler.gradients.tracing.memos import assigned
from offload_compiler.gradients.tracing.opaque import run_opaque
from offload_compiler.gradients.tracing.reach import behind_proxy
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.gradients.tracing.variables import expose, from_library, to_library
from offload_compiler.gradients.tracing.watches import Watch
from offload_compiler.jit.syntax import FACTS_OF_ARRAYS

_GET, _SET = find(getattr), find(setattr)
_RECORDS = (np.recarray, np.record)
_NUMERIC_OR_RECORDS = NUMERIC.union(_RECORDS)
_POINTER = type(np.empty(0).ctypes)
_COMPUTED = frozenset(["real", "imag", "T", "mT", "flat"])
_RAW = frozenset(["data", "ctypes", "__array_interface__", "__cuda_array_interface__", "handle"])
_ONLY_BIND = (
    *(types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.ClassMethodDescriptorType, types.MemberDescriptorType, staticmethod, classmethod),
    type(collections.namedtuple("Record", "field").field),  # type: ignore[attr-defined]
)
_BY_A_CONTAINER = (
    "the gradient would go through an attribute that __hash__(), __eq__() or __lt__() may assign",
    "assign it in __init__, or compute it each time",
)
_MISSING: Any = object()


def _member_of(kind: type, name: str) -> Any:
    for owner in kind.__mro__:
        if name in (members := vars(owner)):
            return members[name]
    return _MISSING


@tool
def attribute(site: Site, holder: Any, name: str) -> Any:
    kind: Any = type(holder)
    if kind is types.ModuleType and not here.scope.libraries:
        return getattr(holder, name)
    if current() is None:
        return getattr(holder, name)
    if kind is types.ModuleType:
        return from_library(site, holder, name, getattr(holder, name))
    if kind in NUMERIC:
        if name in _COMPUTED and is_indexable(holder):
            return by_rule(site, getattr, _GET, (holder, name), {})
        if name == "__array_interface__":
            expose(site, holder)
        if name in _RAW:
            return run_opaque(site, getattr, (holder, name), {})
        return getattr(holder, name)
    if (kind, name) in (plain := here.scope.plain_attributes):
        return getattr(holder, name)
    if kind in weakref.ProxyTypes and (target := behind_proxy(holder)) is not None:
        return attribute(site, target, name)
    if isinstance(holder, type):
        return _of_a_class(site, holder, name)
    if kind in _RECORDS and name in (holder.dtype.names or ()):
        return by_rule(site, getattr, _GET, (holder, name), {})
    is_unseen = here.scope.owns(str(kind.__module__)) and name in assigned_by_containers(kind)
    if _runs_no_python(kind, name) and not (is_unseen or here.scope.library_behind(holder)):
        plain.add((kind, name))
    try:
        if has_own(holder, "__getattribute__"):
            return special(site, holder, "__getattribute__")(name)  # type: ignore[misc]
        if type(_member_of(kind, "__getattribute__")) is types.FunctionType:
            return _by_a_librarys_method(site, holder, name)
        value = plain_attribute(site, holder, name)
        return _unless_unseen(site, holder, value) if is_unseen else value
    except AttributeError:
        if (fallback := special(site, holder, "__getattr__")) is None:
            raise
    return fallback(name)


def _of_a_class(site: Site, kind: type, name: str) -> Any:
    member = _member_of(type(kind), name)
    if isinstance(member, property) and is_traceable(member.fget):
        return callee(site, member.fget)(kind)
    if has_own(member := _member_of(kind, name), "__get__"):
        return special(site, member, "__get__")(None, kind)  # type: ignore[misc]
    return getattr(kind, name)


def _by_a_librarys_method(site: Site, holder: Any, name: str) -> Any:
    if (member := _member_of(type(holder), name)) is _MISSING:
        return run_opaque(site, getattr, (holder, name), {}, _of_a_property(type(holder), name))
    return getattr(holder, name) if callable(member) else plain_attribute(site, holder, name)


def _unless_unseen(site: Site, holder: Any, value: Any) -> Any:
    if site.reached([value]):
        return value
    watch = Watch(current(), site, _BY_A_CONTAINER, [], holder)
    return watch.disowned(value) if watch.sources else value


def _runs_no_python(kind: type, name: str) -> bool:
    member, read = type(_member_of(kind, name)), type(_member_of(kind, "__getattribute__"))
    is_usual = read is types.WrapperDescriptorType and not hasattr(kind, "__getattr__")
    only_binds = member in _ONLY_BIND or not hasattr(member, "__get__")
    return is_usual and only_binds and kind is not super and kind not in weakref.ProxyTypes


def plain_attribute(site: Site, holder: Any, name: str, /) -> Any:
    """As `object.__getattribute__`, which one of f2py's objects does not go by."""
    kind = type(holder)
    if kind is super:
        bases = holder.__self_class__.__mro__
        later = (vars(each) for each in bases[bases.index(holder.__thisclass__) + 1 :])
        member = next((members[name] for members in later if name in members), _MISSING)
        if type(member) is not property or isinstance(holder.__self__, type):
            return getattr(holder, name)
        return callee(site, member.fget)(holder.__self__)
    member, read = _member_of(kind, name), _member_of(kind, "__getattribute__")
    read = read if type(read) is types.WrapperDescriptorType else object.__getattribute__
    read = getattr if kind.__name__ == FORTRAN else read
    if type(member) in _ONLY_BIND or not hasattr(type(member), "__get__"):
        value = read(holder, name)
        is_native = member is _MISSING or type(member) is types.MemberDescriptorType
        if is_native and here.scope.library_behind(holder) and not _is_in_dict(holder, name):
            return from_library(site, holder, name, value)
        return value
    if isinstance(member, property) and is_traceable(member.fget):
        return callee(site, member.fget)(holder)
    if not hasattr(type(member), "__set__") and name in (own := getattr(holder, "__dict__", {})):
        return own[name]
    if type(member) is functools.cached_property and is_traceable(member.func):
        value = vars(holder)[name] = callee(site, member.func)(holder)
        return value
    if has_own(member, "__get__"):
        return special(site, member, "__get__")(holder, kind)  # type: ignore[misc]
    if callable(member) or name in FACTS_OF_ARRAYS or name in ("__dict__", "__class__"):
        return read(holder, name)
    if kind is _POINTER and name == "data":
        expose(site, holder)
    value = run_opaque(site, getattr, (holder, name), {}, _of_a_property(kind, name))
    return from_library(site, holder, name, value)


def _is_in_dict(holder: Any, name: str) -> bool:
    """One of f2py's objects has a dict, but that holds only views of its variables."""
    return type(holder).__name__ != FORTRAN and name in getattr(holder, "__dict__", ())


def _of_a_property(kind: type, name: str) -> tuple[str, str]:
    cause = f"the gradient would go through {kind.__name__}.{name}, which has no rule"
    return cause, "compute it with NumPy's functions, or give that a rule with ol.custom_vjp"


@stands_in_for(getattr)
def _getattr(site: Site, holder: Any, name: str, default: Any = _MISSING, /) -> Any:
    try:
        return attribute(site, holder, name)
    except AttributeError:
        if default is _MISSING:
            raise
    return default


@stands_in_for(hasattr)
def _hasattr(site: Site, holder: Any, name: str, /) -> bool:
    return _getattr(site, holder, name, site) is not site


@stands_in_for(setattr)
def set_attribute(site: Site, holder: Any, name: str, value: Any, /) -> None:
    if current() is None:
        return setattr(holder, name, value)
    assigned(site, value)
    if isinstance(holder, type | types.ModuleType):
        setattr(holder, name, value)
        if type(holder) is types.ModuleType:
            to_library(site, holder, name, value)
    elif type(holder) in _NUMERIC_OR_RECORDS and are_plain((as_plain(holder), value)):
        by_rule(site, setattr, _SET, (holder, name, value), {})
    elif isinstance(holder, np.ndarray | np.void | Array):
        run_opaque(site, setattr, (holder, name, value), {})
    else:
        special(site, holder, "__setattr__")(name, value)  # type: ignore[misc]
    return None


def set_plain_attribute(site: Site, holder: Any, name: str, value: Any, /) -> None:
    """As `object.__setattr__`."""
    member, store = _member_of(type(holder), name), _member_of(type(holder), "__setattr__")
    store = store if type(store) is types.WrapperDescriptorType else object.__setattr__
    is_native = store is not object.__setattr__ or type(member) is types.MemberDescriptorType
    if type(holder).__name__ == FORTRAN:
        run_opaque(site, setattr, (holder, name, value), {})
    elif is_native and here.scope.library_behind(holder):
        run_opaque(site, store.__get__(holder), (name, value), {})
    elif type(member) in _ONLY_BIND or not hasattr(type(member), "__set__"):
        store(holder, name, value)
    elif isinstance(member, property) and is_traceable(member.fset):
        callee(site, member.fset)(holder, value)
    elif has_own(member, "__set__"):
        special(site, member, "__set__")(holder, value)  # type: ignore[misc]
    else:
        run_opaque(site, store.__get__(holder), (name, value), {})


@stands_in_for(delattr)
def _delete_attribute(site: Site, holder: Any, name: str, /) -> None:
    if current() is None or isinstance(holder, type):
        delattr(holder, name)
    else:
        special(site, holder, "__delattr__")(name)  # type: ignore[misc]


def delete_plain_attribute(site: Site, holder: Any, name: str, /) -> None:
    """As `object.__delattr__`."""
    member, delete = _member_of(type(holder), name), _member_of(type(holder), "__delattr__")
    delete = delete if type(delete) is types.WrapperDescriptorType else object.__delattr__
    if isinstance(member, property) and is_traceable(member.fdel):
        callee(site, member.fdel)(holder)
    else:
        delete(holder, name)


class _Attributes:
    """Stands for a holder whose attribute is assigned or deleted."""

    __slots__ = ("_of",)

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(*self._of, name, value)  # type: ignore[attr-defined]

    def __delattr__(self, name: str) -> None:
        _delete_attribute(*self._of, name)  # type: ignore[attr-defined]


@tool
def attributes_of(site: Site, holder: Any) -> Any:
    object.__setattr__(stand_in := _Attributes(), "_of", (site, holder))
    return stand_in


@tool
def attribute_update(site: Site, holder: Any, name: str) -> Callable[[Any, Any], None]:
    old = attribute(site, holder, name)
    return lambda operate, value: set_attribute(site, holder, name, operate(site, old, value))
