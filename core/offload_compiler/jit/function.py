"""The decorator `jit`."""

from __future__ import annotations

import copy
import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from offload.errors import CompileError
from offload.runtime import session as sessions
from offload.runtime.places import Place as Where
from offload.runtime.places import check_place
from offload_compiler.api import dynamo, pickling
from offload_compiler.api.callables import is_for_cpu, is_numba_function
from offload_compiler.api.helpers import Helper, remember_source
from offload_compiler.api.kernel import check_modes
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.numba_dialect import dialect_of
from offload_compiler.jit.placing import Programs
from offload_compiler.jit.report import Inspection, Report
from offload_compiler.jit.shadows import PLAIN_CLASSES, framework_of, host_for
from offload_compiler.jit.surroundings import Surroundings, plain_function
from offload_compiler.jit.syntax import PREFIX, statements

P = ParamSpec("P")
R = TypeVar("R")


class Jitted(Helper, Generic[P, R]):
    """Made by `@ol.jit`. In a kernel it is a helper."""

    __name__: str
    __qualname__: str

    def __init__(
        self, function: types.FunctionType, on: Where, options: Options, dispatcher: Any = None
    ) -> None:
        self._function, self._inline, self._bodies = function, None, ()
        self._on, self._options = on, options
        self._call: Callable[..., Any] = self._call_anywhere
        self._entered: object = None
        """The session and the surroundings that `_call` is for."""
        functools.update_wrapper(self, function)
        self.dispatcher, self.__no_type_check__ = dispatcher, True
        remember_source(function)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if dynamo.is_tracing():
            from offload_compiler.gradients.torch_functions import traced_call

            return traced_call(self, args, kwargs)  # type: ignore[no-any-return]
        return self._call(*args, **kwargs)  # type: ignore[no-any-return]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def inspect(self, *args: Any, **kwargs: Any) -> Inspection:
        """What becomes of each line, and why. It runs the function, on copies of the arguments."""
        report = Report(around := Surroundings(self._function, self._options.dialect))
        Programs(around, self._options, report, self.dispatcher).call(
            self._on, *_copied((args, kwargs))
        )
        return report.finish()

    @functools.cached_property
    def programs(self) -> Programs | None:
        """None if it has a place of its own."""
        return self._programs if self._on is None else None

    @functools.cached_property
    def _programs(self) -> Programs:
        return Programs(
            Surroundings(self._function, self._options.dialect),
            self._options,
            None,
            self.dispatcher,
        )

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """So that Numba's own code can call it. Numba then compiles it."""
        if (numba := sys.modules.get("numba")) is None:
            raise AttributeError("_numba_type_")
        return numba.typeof(self.dispatcher or numba.njit(self._function))

    def __getattr__(self, name: str) -> Any:
        """What it has as one of Numba's functions. Numba itself reads `targetoptions`."""
        if name.startswith("_") or self.dispatcher is None:
            raise AttributeError(f"an ol.jit function has no attribute {name!r}")
        return getattr(self.dispatcher, name)

    @property
    def py_func(self) -> types.FunctionType:
        """The plain function, by Numba's name for it."""
        return self._function

    def _call_anywhere(self, /, *args: Any, **kwargs: Any) -> Any:
        if (session := sessions.current()).settings.interpret:
            return (self.dispatcher or self._function)(*args, **kwargs)
        self._programs.renew()
        if (entered := (session, self._programs.around)) != self._entered:
            self._call, self._entered = self._entry(session), entered
        self.__class__ = Jitted if "torch" in sys.modules else _Direct
        if (take_over := framework_of((*args, *kwargs.values()))) is not None:
            return take_over(self, args, kwargs)
        return self._programs.call(self._on, args, kwargs)

    def _entry(self, session: Any) -> Callable[..., Any]:
        """The program for the usual call, which first sees that it is one."""
        if (place := host_for(self._on)) is None or self._programs.suspends:
            return self._call_anywhere
        around, own = self._programs.around, self._programs.around.definition.args
        tests = [f"{PREFIX}type({name}) not in {PREFIX}plain" for name in around.parameters]
        tests += [f"{PREFIX}is_outdated()"] * bool(around.aliases)
        given = [each.arg for each in (*own.posonlyargs, *own.args)]
        given += [f"*{own.vararg.arg}"] if own.vararg else []
        given += [f"{each.arg}={each.arg}" for each in own.kwonlyargs]
        given += [f"**{own.kwarg.arg}"] if own.kwarg else []
        text = f"if {' or '.join([f'{PREFIX}session.closed', *tests])}: "
        text += f"return {PREFIX}elsewhere({', '.join(given)})"
        added = {"type": type, "plain": PLAIN_CLASSES, "session": session}
        tools = {"elsewhere": self._call_anywhere, "is_outdated": around.is_outdated}
        added = {PREFIX + k: v for k, v in (added | tools).items()}
        ahead = statements(text, around.definition)
        return self._programs.for_one_place(place, ahead, added) or self._call_anywhere

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name; or whole, where cloudpickle is in use and a worker could not import it."""
        found: Any = sys.modules.get(self.__module__)
        for name in self.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is self and not pickling.is_sent_whole(self._function):
            return str(self.__qualname__)
        arguments = (self._function, self._on, self._options, self.dispatcher)
        reduced: tuple[Any, ...] = pickling.reduce_wrapper(Jitted, self._function, arguments)
        return reduced

    def __repr__(self) -> str:
        return f"<ol.jit {self.__qualname__}{inspect.signature(self._function)}>"


class _Direct(Jitted[P, R]):
    """No Python runs ahead of its program, and so `torch.compile` cannot read its call."""

    __call__ = property(operator.attrgetter("_call"))


def settings_of(jitted: Jitted[..., Any]) -> tuple[Where, Options]:
    return jitted._on, jitted._options


class _Method(functools.partial[Any]):
    """A Jitted, bound to an instance."""

    def inspect(self, *args: Any, **kwargs: Any) -> Inspection:
        return self.func.inspect(*self.args, *args, **kwargs)  # type: ignore[attr-defined, no-any-return]

    def __getattr__(self, name: str) -> Any:
        return self.args[0] if name == "__self__" else getattr(self.func, name)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Method and other.func is self.func and other.args[0] is self.args[0]

    def __hash__(self) -> int:
        return hash((id(self.func), id(self.args[0])))

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.args[0], self.__name__)


def _copied(value: Any) -> Any:
    """Arrays that share memory still do."""
    memo: dict[int, Any] = {}
    for array in (
        each for part in value for each in (part.values() if type(part) is dict else part)
    ):
        if type(array) is np.ndarray and type(base := array.base) is np.ndarray and base.flags.forc:
            whole = copy.deepcopy(base, memo)
            offset, buffer = array.ctypes.data - base.ctypes.data, whole.ravel("K").view(np.uint8)
            memo[id(array)] = np.ndarray(array.shape, array.dtype, buffer, offset, array.strides)
    return copy.deepcopy(value, memo)


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    on: Where = None,
    math: str = "default",
    checked: bool = True,
    overflow: str = "default",
) -> Jitted[P, R]: ...


@overload
def jit(
    *, on: Where = None, math: str = "default", checked: bool = True, overflow: str = "default"
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    on: Where = None,
    math: str = "default",
    checked: bool = True,
    overflow: str = "default",
) -> Any:
    """Compile a function's loops and array expressions, and run them in parallel where they can.

    It returns what the function returns, and changes its arguments as the function does. It runs
    on `on`, else on the device of its Array arguments, else on the default device. The other
    options are those of `kernel`.
    """
    check_modes(math, overflow)
    check_place(on)

    def decorate(given: Any) -> Jitted[..., Any]:
        if isinstance(given, types.MethodType):
            return decorate(given.__func__).__get__(given.__self__)  # type: ignore[no-any-return]
        if isinstance(given, staticmethod | classmethod):
            return type(given)(decorate(given.__func__))  # type: ignore[return-value]
        if (plain := plain_function(given)) is None:
            raise CompileError(f"ol.jit takes a function that is written in Python, not {given!r}")
        if is_numba_function(given) and not is_for_cpu(given):
            raise CompileError(
                f"ol.jit takes an @njit function, and {plain.__name__} is a ufunc or is for CUDA; "
                "give it the function that calls this one"
            )
        dispatcher = given if is_for_cpu(given) else getattr(given, "dispatcher", None)
        dialect = dispatcher and dialect_of(dispatcher)
        options = Options(math, bool(checked), overflow, dialect=dialect)
        return Jitted(plain, on, options, dispatcher if dialect else None)

    return decorate if function is None else decorate(function)
