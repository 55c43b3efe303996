"""What a kernel takes from its surroundings: a snapshot, made from bytecode with no compiler.

The compiler reads captured values from the snapshot alone, and the cache's key is the snapshot's
fingerprint, so cached code cannot be stale. The guards tell when a new snapshot is needed.
"""

import contextlib
import functools
import hashlib
import inspect
import struct
import sys
import types
from collections.abc import Callable, Iterator, Sized
from typing import Any, NamedTuple

import numpy as np

from offload.backend.target import MISSING, Guard
from offload.errors import describe
from offload.launch.signature import contents, extra_attributes, field_names, own_operator
from offload.runtime.host_arrays import Table
from offload_compiler.api import classes
from offload_compiler.api.bytecode import Chain, nested_code, read_code
from offload_compiler.api.callables import builtin_name, dispatcher_of, is_numba_function, raised_as
from offload_compiler.api.classes import (
    Generated,
    Reading,
    is_kernel_class,
    is_plain_enum,
    is_value_class,
)
from offload_compiler.api.freezing import Unreadable, freeze
from offload_compiler.api.generators import as_draw, is_generator
from offload_compiler.api.helpers import Helper, body_for, inlining_of, own_bodies

GENERATED = "_ol_"
"""Starts the names by which generated code calls our own functions. Nothing rebinds those."""


def _in_our_terms(value: Any) -> Any:
    if "numba" not in sys.modules or not hasattr(sys.modules["numba"], "prange"):
        return value
    from offload_compiler.api.numba_names import equivalent  # only Numba's users pay for it

    return equivalent(value)


def _is_overloaded(function: types.FunctionType) -> bool:
    if "numba.core.typing.templates" not in sys.modules:
        return False
    from offload_compiler.api.numba_names import is_overloaded

    return is_overloaded(function)


class Scope(NamedTuple):
    """One function as it was at the snapshot."""

    code: types.CodeType
    values: dict[Chain, Any]
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]


class Captures:
    def __init__(self) -> None:
        self.guards: list[Guard] = []
        self.named: dict[str, str] = {}
        """Each captured value's fingerprint by name, to say which one keeps changing."""
        self.is_portable = True
        """Whether the fingerprint means the same in another process."""
        self.identities: list[int] = []
        """Of Numba's functions. Code that Numba has compiled rests on more than the fingerprint."""
        self.generators: dict[int, Any] = {}
        """Of random numbers, by their ids."""
        self._scopes: dict[types.FunctionType, Scope] = {}
        self._members: dict[type, dict[str, Any]] = {}
        self._unread: dict[tuple[type, str], type] = {}
        """The owners of the members that no code has named so far."""
        self._attribute_names: set[str] = set()
        self._extras: set[tuple[type, str]] = set()
        self._numbers: dict[int, int] = {}
        self._parts: list[str] = []
        self._guarded: set[tuple[int, str]] = set()
        self._is_fixed = False
        """Whether what is being described is ours, and reached from generated code."""

    @property
    def fingerprint(self) -> str:
        return "\n".join(self._parts)

    @property
    def functions(self) -> list[types.FunctionType]:
        return list(self._scopes)

    def add(self, value: object) -> None:
        self._parts.append(self._describe(value))
        self._read_members()

    def _read_members(self) -> None:
        while wanted := [key for key in self._unread if self._may_be_read(key[1])]:
            for kind, name in wanted:
                self._describe_member(kind, self._unread.pop((kind, name)), name)

    def add_instance(self, kind: type, extras: tuple[str, ...]) -> None:
        """Of a class, with the attributes that the instance has besides its fields."""
        self.add(kind)
        self._parts.append(self._describe_extras(kind, extras))

    def scope(self, function: types.FunctionType) -> Scope:
        if function not in self._scopes:  # our own library, which the compiler's version covers
            self._describe_function(function)
            self._read_members()
        return self._scopes[function]

    def members(self, kind: type) -> dict[str, Any]:
        """What Python finds on a class, but for what `tuple` and `object` define."""
        if kind not in self._members and is_kernel_class(kind):  # one of our own library's
            self.add(kind)
        return self._members.get(kind, {})

    def is_set_on_an_instance(self, kind: type, name: str) -> bool:
        return (kind, name) in self._extras

    def _may_be_read(self, name: str) -> bool:
        return name in self._attribute_names or classes.is_special(name)

    def _describe(self, value: Any) -> str:
        if value is None or value is NotImplemented or type(value) in (bool, str, Unreadable):
            return repr(value)
        if isinstance(value, str):
            return f"{str.__repr__(value)} {value} {value!r}"
        if isinstance(value, np.generic | np.dtype):
            return f"{value!r}:{value.tobytes().hex() if isinstance(value, np.generic) else ''}"
        if isinstance(value, np.ndarray) and type(value) is np.ndarray:
            return f"{value.dtype!r} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, complex):
            return f"complex{self._describe((value.real, value.imag))}"
        if type(value) is dict:
            return f"dict{self._describe(tuple(value.items()))}"
        if is_plain_enum(type(value)):
            members = tuple((member.name, self._frozen(member.value)) for member in type(value))
            number, is_new = self._number(type(value))
            return f"enum {number} {value.name} {self._describe(members) if is_new else ''}"
        if isinstance(value, int | float):
            bits = hex(value) if isinstance(value, int) else struct.pack("d", value).hex()
            return f"{bits} {own_operator(value)}"
        if (draw := as_draw(value)) is not None:
            return f"{self._describe(draw[0])}.{draw[1]}"
        if is_generator(value):
            self.generators[id(value)] = value
            return f"{type(value).__name__} {self._number(value)[0]}"
        if (name := builtin_name(value)) is not None:
            return name
        if raised_as(value) is not None:
            bases = self._describe(value.__bases__)
            return f"exception {self._number(value)[0]} {value.__name__} {bases}"
        if isinstance(value, types.FunctionType):
            return self._describe_function(value)
        if isinstance(value, Helper) and value.dispatcher is not None:
            return self._describe(value.dispatcher)
        if isinstance(value, Helper):
            self._guard(value, "_bodies", bodies := own_bodies(value))
            if value.rule is not None:
                self._guard(value, "rule", value.rule)
                number, is_new = self._number(value)  # its rule may call it
                if not is_new:
                    return f"custom {number}"
                bodies = (*bodies, ("rule", value.rule))  # type: ignore[arg-type]
            return f"helper{self._describe((body_for(value, ''), inlining_of(value), bodies))}"
        if type(value) in (property, staticmethod, classmethod):
            function = value.fget if isinstance(value, property) else value.__func__
            return f"{type(value).__name__} {self._describe(function)}"
        if type(value) in (tuple, list, Generated):
            return f"{type(value).__name__}({', '.join(map(self._describe, value))})"
        if is_kernel_class(value):
            return self._describe_class(value)
        if is_value_class(kind := type(value)):
            if kind.__dictoffset__:
                self._guard_size(vars(value))
            extras = self._describe_extras(kind, extra_attributes(value))
            return self._describe_class(kind) + self._describe(contents(value)) + extras
        if is_numba_function(value):
            return self._describe_numbas(value)
        if type(value).__name__ == "StencilFunc":
            options = repr(sorted(value.options.items()))
            return f"stencil {options} {self._describe(value.kernel_ir.func_id.func)}"
        return f"<{type(value).__name__}>"  # the compiler refuses any use of it

    def _describe_numbas(self, function: Any) -> str:
        from offload_compiler.api.numba_names import settings_of

        number, is_new = self._number(function)
        if is_new:
            self._guard(function, "__class__", type(function))  # keeps the id from being reused
            self.identities.append(id(function))
            source = self._describe(dispatcher_of(function).py_func)
            self._parts.append(f"numba {number} = {settings_of(function)} {source}")
        return f"numba {number}"

    def _number(self, definition: object) -> tuple[int, bool]:
        """A definition's place in the order of discovery, and whether it is new."""
        is_new = id(definition) not in self._numbers
        return self._numbers.setdefault(id(definition), len(self._numbers)), is_new

    @contextlib.contextmanager
    def _fixed_if(self, is_fixed: bool) -> Iterator[None]:
        outer, self._is_fixed = self._is_fixed, is_fixed
        try:
            yield
        finally:
            self._is_fixed = outer

    def _describe_function(self, function: types.FunctionType) -> str:
        with self._fixed_if(self._is_fixed and _is_ours(function)):
            return self._describe_with_scope(function)

    def _describe_with_scope(self, function: types.FunctionType) -> str:
        number, is_new = self._number(function)
        if is_new:
            self.is_portable &= not _is_overloaded(function)  # those bodies are not described
            code, defaults = function.__code__, function.__defaults__
            keywords = function.__kwdefaults__
            frozen = {key: self._frozen(default) for key, default in (keywords or {}).items()}
            scope = Scope(code, {}, self._frozen(defaults or ()), frozen)
            self._scopes[function] = scope
            self._guard(function, "__code__", code)
            if defaults:
                self._guard(function, "__defaults__", defaults)
            if keywords:
                self._guard(function, "__kwdefaults__", keywords)
            for key, default in (keywords or {}).items():
                self._guard(keywords, key, default, is_item=True)
            self._attribute_names.update(n for each in nested_code(code) for n in each.co_names)
            text, chains = read_code(code, code.co_filename)
            followed = dict(self._follow(function, chain) for chain in chains)
            scope.values.update((chain, self._frozen(value)) for chain, value in followed.items())
            all_defaults = self._describe((scope.defaults, tuple(scope.keyword_defaults.items())))
            self._parts.append(f"function {number} = {text} {all_defaults}")
            for chain, value in scope.values.items():
                name = ".".join(chain)
                with self._fixed_if(self._is_fixed or (_is_generated(name) and _is_ours(value))):
                    described = self.named[f"{name!r} in {code.co_name}"] = self._describe(value)
                self._parts.append(f"{number}.{name} = {described}")
        return f"function {number}"

    def _describe_class(self, kind: type) -> str:
        number, is_new = self._number(kind)
        if is_new:
            self._members[kind] = {}
            for owner in kind.__mro__:
                if owner not in (tuple, object):
                    self._guard_size(vars(owner))
            fields = classes.fields_in(kind)
            self._attribute_names.update(fields)
            for name, owner in classes.definitions(kind):
                if not (name in fields and classes.reads_a_field(vars(owner)[name])):
                    self._unread[kind, name] = owner
            bases = self._describe(tuple(filter(is_kernel_class, kind.__mro__[1:])))
            self._parts.append(f"class {number} = {kind.__mro__} {type(kind)} {fields} {bases}")
        return f"class {number}"

    def _describe_member(self, kind: type, owner: type, name: str) -> None:
        namespace = vars(owner)
        member = namespace[name]
        if isinstance(member, types.FunctionType | property) or not hasattr(member, "__get__"):
            self._guard(owner, name, member)
        else:
            self._guard(Reading(functools.partial(namespace.get, name)), "value", member)
        if (generated := classes.as_generated(kind, owner, name)) is not None:
            if generated.positional:
                function = getattr(owner, name)
                self._guard(function, "__defaults__", function.__defaults__)
            member = generated
        member = self._members[kind][name] = self._frozen(member)
        self._parts.append(f"{self._describe_class(kind)}.{name} = {self._describe(member)}")

    def _describe_extras(self, kind: type, extras: tuple[str, ...]) -> str:
        hiding = [name for name in extras if hasattr(kind, name)]
        self._extras.update((kind, name) for name in extras)
        return repr(hiding)

    def _guard_size(self, namespace: Sized) -> None:
        """A new name may hide one that the code uses."""
        size = len(namespace)
        self._watch(lambda: len(namespace) == size)

    def _frozen(self, value: Any) -> Any:
        return freeze(_in_our_terms(value), self._watch)

    def _watch(self, holds: Callable[[], bool] | Table) -> None:
        if isinstance(holds, Table):
            self._guard(holds, "is_current", True)
        else:
            self._guard(Reading(holds), "value", True)

    def _follow(self, function: types.FunctionType, chain: Chain) -> tuple[Chain, Any]:
        """As much of the chain as leads through containers, and the value that it ends on."""
        with self._fixed_if(self._is_fixed or _is_generated(chain[0])):
            value = self._look_up(function, chain[0])
        for length, attribute in enumerate(chain[1:], start=1):
            if not isinstance(ours := _in_our_terms(value), type):  # a class keeps its methods
                value = ours
            if not _is_container_of(value, attribute):
                return chain[:length], value
            holder = value
            try:
                value = getattr(holder, attribute)
            except Exception as error:
                self._watch(functools.partial(_lacks, holder, attribute))
                return chain[: length + 1], Unreadable(describe(error))
            if isinstance(holder, types.ModuleType) and attribute in vars(holder):
                self._guard(vars(holder), attribute, value, is_item=True)
            elif isinstance(value, types.MethodType):  # each reading binds it anew
                self._watch(functools.partial(_still_has, holder, attribute, value))
            else:
                self._guard(holder, attribute, value)
        return chain, _in_our_terms(value)

    def _look_up(self, function: Any, name: str) -> Any:
        free = function.__code__.co_freevars
        if name in free and function.__closure__ is not None:
            cell = function.__closure__[free.index(name)]
            try:
                value = cell.cell_contents
            except ValueError:
                value = MISSING
            self._guard(cell, "cell_contents", value)
        else:
            for namespace in (function.__globals__, function.__builtins__):
                value = namespace.get(name, MISSING)
                self._guard(namespace, name, value, is_item=True)
                if value is not MISSING:
                    break
        return Unreadable(f"name {name!r} is not defined") if value is MISSING else value

    def _guard(self, holder: Any, key: str, expected: Any, *, is_item: bool = False) -> None:
        if not self._is_fixed and (id(holder), key) not in self._guarded:
            self._guarded.add((id(holder), key))
            self.guards.append(Guard(holder, key, expected, is_item))


def _is_generated(name: str) -> bool:
    return name.startswith(GENERATED)


def _is_ours(value: object) -> bool:
    is_function = isinstance(value, types.FunctionType)
    return is_function and str(value.__globals__.get("__name__")).startswith("offload_compiler.")  # type: ignore[attr-defined]


def guards_hold(guards: list[Guard]) -> bool:
    try:
        for holder, key, expected, is_item in guards:
            if (holder.get(key, MISSING) if is_item else getattr(holder, key)) is not expected:
                return False
    except Exception:
        return False
    return True


def _still_has(holder: object, attribute: str, method: types.MethodType) -> bool:
    return method == getattr(holder, attribute, None)


def _lacks(holder: object, attribute: str) -> bool:
    return not hasattr(holder, attribute)


def _is_container_of(value: object, attribute: str) -> bool:
    """Whether the attribute is read now, and not by the compiled code."""
    if is_kernel_class(value):
        return not isinstance(inspect.getattr_static(value, attribute, None), classmethod)
    if is_value_class(type(value)):
        fields = field_names(type(value)) or ()
        return attribute in fields and not isinstance(
            inspect.getattr_static(value, attribute, None), property
        )
    is_plain = isinstance(value, int | float | complex | tuple | np.generic | np.ndarray | np.dtype)
    return not (is_plain or type(value) in (list, dict))
