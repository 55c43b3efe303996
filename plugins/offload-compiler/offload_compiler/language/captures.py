"""What a kernel takes from its surroundings: a snapshot, made from bytecode with no compiler.

The compiler reads captured values from the snapshot alone, and the cache's key is the snapshot's
fingerprint, so cached code cannot be stale. The guards tell when a new snapshot is needed.
"""

import dis
import functools
import linecache
import os
import sys
import types
import weakref
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, NamedTuple

import numpy as np

from offload.backend.target import MISSING, Guard
from offload.errors import describe
from offload.launch.signature import field_names

Chain = tuple[str, ...]
"""A name and the attributes read from it, such as ("config", "grid", "step")."""

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INTRINSIC = "__offload_intrinsic__"

first_seen_sources: MutableMapping[types.CodeType, list[str]] = weakref.WeakKeyDictionary()
"""Source files as they were when a kernel was defined; they may be edited while a job runs."""


class Unreadable(NamedTuple):
    """A captured name that has no value. It is an error only if the kernel reaches it."""

    reason: str


class Helper:
    """A function with `@ol.function`'s controls. It can still be called from plain Python."""

    def __init__(self, function: types.FunctionType, inline: bool | None) -> None:
        self._function = function
        self._inline = inline
        self._bodies: tuple[tuple[str, types.FunctionType], ...] = ()
        functools.update_wrapper(self, function)
        remember_source(function)

    def on(self, backend: str) -> Callable[[Any], Any]:
        """A decorator that gives one backend its own body."""

        def register(body: Any) -> Any:
            self._bodies = (*self._bodies, (backend.lower(), body))
            remember_source(body)
            # So that the body may have the helper's own name.
            return self if body.__name__ == self._function.__name__ else body

        return register

    def _backends(self) -> list[str]:
        return [name for name, _ in self._bodies]

    def _body_for(self, backend: str) -> types.FunctionType:
        return dict(self._bodies).get(backend, self._function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._body_for("host")(*args, **kwargs)


def remember_source(function: types.FunctionType) -> None:
    code = function.__code__
    first_seen_sources[code] = linecache.getlines(code.co_filename, function.__globals__)


def mark_intrinsic(function: Any, name: str) -> None:
    setattr(function, _INTRINSIC, name)


def builtin_name(value: Any) -> str | None:
    """A name such as "math.sqrt" for a callable that is the compiler's to know, or to refuse."""
    if isinstance(value, types.FunctionType):
        if (name := value.__dict__.get(_INTRINSIC)) is not None:
            return str(name)
        path = value.__code__.co_filename
        is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages" not in path
        if not is_standard and not str(value.__module__).startswith("numpy."):
            return None
    elif isinstance(value, np.ufunc):
        package = "numpy" if getattr(np, value.__name__, None) is value else "ufunc"
        return f"{package}.{value.__name__}"
    elif isinstance(value, type):
        if value.__module__ not in ("builtins", "numpy"):
            return None
    elif not isinstance(value, types.BuiltinFunctionType | type(np.sum)):
        return None
    return f"{str(value.__module__).lstrip('_').partition('.')[0]}.{value.__name__}"


def is_constant(value: object) -> bool:
    """Whether an argument is fixed at compile time."""
    if value is None or isinstance(value, str | np.dtype | types.FunctionType | Helper):
        return True
    return (
        builtin_name(value) is not None
        or field_names(value) is not None
        or is_numba_function(value)
    )


def is_numba_function(value: object) -> bool:
    dispatchers = sys.modules.get("numba.core.dispatcher")
    return dispatchers is not None and isinstance(value, dispatchers.Dispatcher)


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
        self._scopes: dict[types.FunctionType, Scope] = {}
        self._members: dict[type, dict[str, Any]] = {}
        self._numbers: dict[int, int] = {}
        self._parts: list[str] = []
        self._guarded: set[tuple[int, str]] = set()

    @property
    def fingerprint(self) -> str:
        return "\n".join(self._parts)

    @property
    def functions(self) -> list[types.FunctionType]:
        return list(self._scopes)

    def add(self, value: object) -> None:
        self._parts.append(self._describe(value))

    def scope(self, function: types.FunctionType) -> Scope:
        if function not in self._scopes:  # our own library, which the compiler's version covers
            self._describe_function(function)
        return self._scopes[function]

    def members(self, kind: type) -> dict[str, Any]:
        """The methods, properties and constants that the user gave a class."""
        return self._members.get(kind, {})

    def _describe(self, value: Any) -> str:
        if value is None or type(value) in (bool, float, str, Unreadable):
            return repr(value)
        if isinstance(value, np.generic | np.dtype):
            return f"{value!r}:{value.tobytes().hex() if isinstance(value, np.generic) else ''}"
        if isinstance(value, int | float):
            return hex(value) if isinstance(value, int) else float.hex(value)
        if (name := builtin_name(value)) is not None:
            return name
        if isinstance(value, types.FunctionType):
            return self._describe_function(value)
        if isinstance(value, Helper):
            self._guard(value, "_bodies", value._bodies)
            return f"helper{self._describe((value._function, value._inline, value._bodies))}"
        if isinstance(value, property | staticmethod):
            function = value.fget if isinstance(value, property) else value.__func__
            return f"{type(value).__name__} {self._describe(function)}"
        if field_names(value) is not None:
            return self._describe_class(value)
        if (fields := field_names(type(value))) is not None:
            items = tuple(getattr(value, field) for field in fields)
            return self._describe_class(type(value)) + self._describe(items)
        if isinstance(value, tuple):
            return f"({', '.join(map(self._describe, value))})"
        if is_numba_function(value):
            self.is_portable = False  # Numba froze its own captures, at a time unknown to us
            self._guard(value, "__class__", type(value))  # keeps the id from being reused
            return f"numba {id(value)}"
        return f"<{type(value).__name__}>"  # the compiler refuses any use of it

    def _number(self, definition: object) -> tuple[int, bool]:
        """A definition's place in the order of discovery, and whether it is new."""
        is_new = id(definition) not in self._numbers
        return self._numbers.setdefault(id(definition), len(self._numbers)), is_new

    def _describe_function(self, function: types.FunctionType) -> str:
        number, is_new = self._number(function)
        if is_new:
            code, defaults = function.__code__, function.__defaults__
            keywords = function.__kwdefaults__
            scope = Scope(code, {}, defaults or (), dict(keywords or {}))
            self._scopes[function] = scope
            self._guard(function, "__code__", code)
            if defaults:
                self._guard(function, "__defaults__", defaults)
            if keywords:
                self._guard(function, "__kwdefaults__", keywords)
            for key, default in scope.keyword_defaults.items():
                self._guard(keywords, key, default, is_item=True)
            text, chains = _read_code(code, code.co_filename)
            scope.values.update(self._follow(function, chain) for chain in chains)
            all_defaults = self._describe((scope.defaults, tuple(scope.keyword_defaults.items())))
            self._parts.append(f"function {number} = {text} {all_defaults}")
            for chain, value in scope.values.items():
                name = ".".join(chain)
                described = self.named[f"{name!r} in {code.co_name}"] = self._describe(value)
                self._parts.append(f"{number}.{name} = {described}")
        return f"function {number}"

    def _describe_class(self, kind: type) -> str:
        number, is_new = self._number(kind)
        if is_new:
            fields = field_names(kind) or ()
            members = self._members[kind] = {}
            for owner in reversed(kind.__mro__):
                for name, member in vars(owner).items():
                    if name not in fields and _is_written_by_user(name, member):
                        members[name] = member
                        self._guard(owner, name, getattr(owner, name))
            defaults = tuple(field_defaults(kind).items())
            described = self._describe((fields, defaults, tuple(members.items())))
            self._parts.append(f"class {number} = {kind.__name__} {kind.__base__} {described}")
        return f"class {number}"

    def _follow(self, function: types.FunctionType, chain: Chain) -> tuple[Chain, Any]:
        """As much of the chain as leads through containers, and the value that it ends on."""
        value = self._look_up(function, chain[0])
        for length, attribute in enumerate(chain[1:], start=1):
            if not _is_container_of(value, attribute):
                return chain[:length], value
            holder = value
            try:
                value = getattr(holder, attribute)
            except Exception as error:
                self._guard(holder, attribute, MISSING)
                return chain[: length + 1], Unreadable(describe(error))
            if isinstance(holder, types.ModuleType) and attribute in vars(holder):
                self._guard(vars(holder), attribute, value, is_item=True)
            else:
                self._guard(holder, attribute, value)
        return chain, value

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
        if (id(holder), key) not in self._guarded:
            self._guarded.add((id(holder), key))
            self.guards.append(Guard(holder, key, expected, is_item))


def guards_hold(guards: list[Guard]) -> bool:
    try:
        for holder, key, expected, is_item in guards:
            if (holder.get(key, MISSING) if is_item else getattr(holder, key)) is not expected:
                return False
    except Exception:
        return False
    return True


def field_defaults(kind: Any) -> dict[str, Any]:
    if issubclass(kind, tuple):
        return dict(kind._field_defaults)
    import dataclasses

    fields = dataclasses.fields(kind)
    return {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}


def _is_written_by_user(name: str, member: object) -> bool:
    if isinstance(member, types.FunctionType):
        is_generated = member.__code__.co_qualname.startswith(("__create_fn__", "<lambda>"))
        return not is_generated and builtin_name(member) is None
    is_constant = isinstance(member, int | float | tuple | np.generic | property | staticmethod)
    return is_constant and not name.startswith("_")


def _is_container_of(value: object, attribute: str) -> bool:
    """Whether the attribute is read now, and not by the compiled code."""
    if (fields := field_names(type(value))) is not None:
        return attribute in fields
    is_plain = isinstance(value, int | float | tuple | np.generic | np.ndarray | np.dtype)
    return not is_plain


def is_temporary(name: str) -> bool:
    """Import hooks that rewrite `assert`, as pytest's does, add names that no source could have."""
    return name.startswith("@")


@functools.lru_cache(maxsize=1024)
def _read_code(code: types.CodeType, filename: str) -> tuple[str, tuple[Chain, ...]]:
    """The code's fingerprint, and the chains that it reads. Equal code may lie in two files."""
    constants = [c.co_name if isinstance(c, types.CodeType) else c for c in code.co_consts]
    names = (code.co_name, code.co_names, code.co_varnames, code.co_freevars)
    signature = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    place = (filename, code.co_firstlineno, code.co_linetable)
    text = repr((code.co_code, constants, names, signature, place))
    return text, tuple(dict.fromkeys(_chains(code)))


def _chains(code: types.CodeType) -> Iterator[Chain]:
    chain: Chain = ()
    temporaries: dict[str, Chain] = {}
    for instruction in dis.get_instructions(code):
        operation, operand = instruction.opname, instruction.argval
        if operation in ("EXTENDED_ARG", "NOP"):
            continue
        if chain and operation in ("LOAD_ATTR", "LOAD_METHOD"):
            if instruction.is_jump_target:  # as in (a if c else b).x
                yield chain
            chain += (operand,)
            continue
        if chain:
            yield chain
        operands = operand if isinstance(operand, tuple) else (operand,)
        if operation.startswith("STORE_FAST") and is_temporary(operands[0]):
            temporaries[operands[0]] = chain
        if operation == "LOAD_GLOBAL" or (
            operation == "LOAD_DEREF" and operand in code.co_freevars
        ):
            chain = () if is_temporary(operand) else (operand,)
        else:
            chain = temporaries.get(operands[-1], ()) if "LOAD_FAST" in operation else ()
