"""A function's host programs, and how a call finds the one for its place."""

import ast
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from offload.errors import CompileError
from offload.runtime.places import Place as Where
from offload_compiler.api.callables import is_for_cpu
from offload_compiler.api.helpers import Helper
from offload_compiler.api.numba_names import Stencil, as_stencil
from offload_compiler.frontend.numba_stencils import closure_of, sweep_of
from offload_compiler.jit import time_loops
from offload_compiler.jit.closures import Same, template_of, with_cells_of
from offload_compiler.jit.deferral import Deferral
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.numba_arithmetic import for_python
from offload_compiler.jit.numba_dialect import (
    Dialect,
    dialect_of,
    has_signatures,
    is_jitable_as_it_stands,
    types_of,
    with_signatures,
)
from offload_compiler.jit.numba_regions import whole_by_numba
from offload_compiler.jit.places import Place
from offload_compiler.jit.program import Program
from offload_compiler.jit.report import BY_NUMBA, Report
from offload_compiler.jit.shadows import call_at, host_for
from offload_compiler.jit.statements import PLACE, Statements
from offload_compiler.jit.surroundings import Surroundings
from offload_compiler.jit.syntax import PREFIX
from offload_compiler.jit.watching import WatchedStatements

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Programs:
    def __init__(
        self, around: Surroundings, options: Options, report: Report | None, dispatcher: Any = None
    ) -> None:
        self._declared = dispatcher if has_signatures(dispatcher) else None
        self._by_numba = whole_by_numba(dispatcher) if dispatcher and around.dialect else None
        if self._by_numba and report is not None:
            first, last = around.body[0].lineno, around.body[-1].end_lineno or 0
            report.note_lines(first, last, BY_NUMBA, "the function holds an @intrinsic")
        self.around, self._options, self._report = around, options, report
        self.suspends = bool(around.function.__code__.co_flags & _SUSPENDS)
        """Then other code runs between its steps, so its arrays must stay with the host."""
        self._added = {f"{PREFIX}in_place": self._in_place, **time_loops.TOOLS}

    @functools.cached_property
    def _plain(self) -> Program:
        return Program(self.around, self._options, self._report, Statements)

    @functools.cached_property
    def _for_host(self) -> Program:
        return self._plain.with_body(time_loops.with_time_loops(self._plain))

    @functools.cached_property
    def _deferring(self) -> Any:
        if self._declared is None:
            return self._finished(
                self._plain.with_body(time_loops.for_deferring_caller(self._plain))
            )

        def promptly(place: Deferral, /, *args: Any, **kwargs: Any) -> Any:
            place.release()  # converting an argument may read it
            return self._on_host(place.plain, *args, **kwargs)

        return promptly

    @functools.cached_property
    def _on_host(self) -> Any:
        return self._finished(self._for_host)

    @functools.cached_property
    def _on_device(self) -> Any:
        program = Program(self.around, self._options, self._report, WatchedStatements)
        return self._finished(program)

    def _finished(self, program: Program) -> Any:
        made = program.make(PLACE, [], self._added)
        return made if self._declared is None else with_signatures(self._declared, made)

    def renew(self) -> None:
        """Starts again, if a variable now names another builtin."""
        if (around := self.around).aliases and around.is_outdated():
            self.around = Surroundings(around.function, around.dialect)
            for name in ("_plain", "_for_host", "_deferring", "_on_host", "_on_device"):
                vars(self).pop(name, None)

    def at(self, place: Place) -> Any:
        """It takes the place, and then the function's own arguments."""
        self.renew()
        if self._by_numba is not None:
            return self._by_numba
        if type(place) is Deferral:
            return self._deferring
        return self._on_device if place.keeps_arrays else self._on_host

    def for_one_place(
        self, place: Place, ahead: list[ast.stmt], added: dict[str, Any]
    ) -> Callable[..., Any] | None:
        if self._declared is not None or self._by_numba is not None:
            return None
        made = self._for_host.make(None, ahead, self._added | added | {PLACE: place})
        return made if self.around.dialect is None else _from_python(made)

    def call(self, on: Where, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.suspends:
            self.renew()
            return self._on_host(host_for(on) or host_for("host"), *args, **kwargs)
        result = call_at(on, lambda place, a, k: self.at(place)(place, *a, **k), args, kwargs)
        return result if self.around.dialect is None else for_python(result)

    def _in_place(self, place: Place, function: Any) -> Any:
        """What to call for `function`, so that it runs where its caller does.

        A function of the caller's module gets a program too, so one decorator is enough.
        """
        kind = type(function)
        if kind is types.FunctionType:
            is_jitable = (dialect := self.around.dialect) and is_jitable_as_it_stands(function)
            if not (is_jitable or function.__globals__ is self.around.function.__globals__):
                return function
            inherited = Dialect(dialect.error_model) if dialect and is_jitable else None
            program = _of_helper(function, self._options._replace(dialect=inherited), place)
        elif isinstance(function, Helper) or is_for_cpu(function):
            programs = self._of_jitted(function)
            program = None if programs is None or programs.suspends else programs.at(place)
            if program and programs and programs.around.dialect and not self.around.dialect:
                program = _from_python(program)
        elif kind is types.MethodType or isinstance(function, functools.partial):
            is_method = kind is types.MethodType
            inner = function.__func__ if is_method else function.func
            if (placed := self._in_place(place, inner)) is inner:
                return function
            if is_method:
                return functools.partial(placed, function.__self__)
            return functools.partial(placed, *function.args, **function.keywords)
        elif (stencil := as_stencil(function)) is not None:
            return functools.partial(self._sweep, place, stencil)
        else:
            return function
        return function if program is None else types.MethodType(program, place)

    def _sweep(self, place: Place, stencil: Stencil, /, *args: Any, out: Any = None) -> Any:
        args += tuple(closure_of(stencil.function).values())
        sweep = sweep_of(stencil, types_of(args), has_out=out is not None, lifts=True)
        caller = self.around.dialect or Dialect("python")
        dialect = Dialect("numpy" if caller.is_parallel else caller.error_model)
        programs = _programs_of_numbas(sweep, self._options._replace(dialect=dialect))
        assert programs is not None
        return programs.at(place)(place, *args, *[out] * (out is not None))

    def _of_jitted(self, function: Any) -> "Programs | None":
        if isinstance(function, Helper):
            return getattr(function, "programs", None)
        if function.py_func.__globals__ is not self.around.function.__globals__:
            return None
        return _programs_of_numbas(function, self._options)


def _from_python(program: Callable[..., Any]) -> Callable[..., Any]:
    """For one of Numba's functions, which hands Python its own numbers."""
    return lambda *args, **kwargs: for_python(program(*args, **kwargs))


@functools.lru_cache(256)
def _programs_of_numbas(dispatcher: Any, caller: Options) -> Programs | None:
    options = caller._replace(is_strict=False, dialect=dialect_of(dispatcher, caller.dialect))
    try:
        return Programs(
            Surroundings(dispatcher.py_func, options.dialect), options, None, dispatcher
        )
    except CompileError:  # it has no source
        return None


def _of_helper(function: Any, options: Options, place: Place) -> Any:
    """Closures of one code share a program, unless they hold other functions or constants."""
    code, cells = function.__code__, function.__closure__
    if cells is None:
        programs = _programs_of(code, function, options)
        return None if programs is None else programs.at(place)
    try:
        held = {n: cell.cell_contents for n, cell in zip(code.co_freevars, cells, strict=True)}
    except ValueError:  # one is not set yet
        return None
    fixed = tuple((n, v) for n, v in held.items() if callable(v) or isinstance(v, types.ModuleType))
    if not all(type(value).__hash__ for _, value in fixed):
        return None
    if (programs := _programs_of_closure(code, Same(function.__globals__), fixed, options)) is None:
        return None
    return with_cells_of(function, programs.at(place))


@functools.lru_cache(256)
def _programs_of_closure(
    code: types.CodeType, namespace: Same, fixed: tuple[tuple[str, Any], ...], options: Options
) -> Programs | None:
    return _programs_of(code, template_of(code, namespace, dict(fixed)), options)


@functools.lru_cache(256)
def _programs_of(code: types.CodeType, function: Any, options: Options) -> Programs | None:
    if code.co_flags & _SUSPENDS:
        return None
    try:
        return Programs(
            Surroundings(function, options.dialect), options._replace(is_strict=False), None
        )
    except CompileError:  # it has no source
        return None
