"""The decorators `kernel` and `function`."""

from __future__ import annotations

import inspect
import numbers
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar, overload

from offload.backend import Grid
from offload.discovery.filters import parse_filter
from offload.errors import CompileError, LaunchError, NoDeviceError, did_you_mean
from offload.forks import cached_property
from offload.launch.arguments import Arguments
from offload.launch.launcher import Launchable, variant_for
from offload.launch.signature import Annotation, Signature
from offload.launch.variant import Specialisation, Variant
from offload.runtime.device import Device
from offload.runtime.places import Place, Shape
from offload.runtime.selection import device as find_device
from offload_compiler.api import dynamo
from offload_compiler.api.annotations import read_annotations
from offload_compiler.api.callables import is_constant
from offload_compiler.api.definition import Definition
from offload_compiler.api.helpers import Helper, remember_source, stand_in_for
from offload_compiler.api.specialise import Specialiser

if TYPE_CHECKING:
    import typing_extensions  # for a default; type checkers have it built in

    from offload_compiler.api.launchers import Launcher

    Body = typing_extensions.TypeVar("Body", covariant=True, default=Any)
else:
    Body = TypeVar("Body", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])

MATH_MODES = ("default", "strict", "fast")
OVERFLOW_MODES = ("default", "wrap", "raise")

_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS

Parameters = inspect.Signature
Options = Mapping[str, Mapping[str, Any]]


class Listing(str):
    """What `Kernel.inspect` returns: all three stages as one text, and each by itself."""

    ir: str
    llvm: str
    assembly: str


class Kernel(Launchable, Generic[Body]):
    """Made by `@ol.kernel`. Launch it with `kernel.over(shape)(arguments)`."""

    __name__: str
    __qualname__: str

    def __init__(self, definition: Definition, targets: Sequence[str] | None) -> None:
        self._definition = definition
        self._targets = targets
        self._specialiser = Specialiser(definition)
        self._by_shared_bytes: dict[int, Kernel[Body]] = {}
        self._unsized: Kernel[Body] | None = None
        """The user's own, if this is its copy for one size of shared memory."""
        super().__init__()
        stand_in_for(definition.function, self)

    def over(  # type: ignore[override]
        self, shape: Shape, *, group: Shape | None = None, on: Place = None, shared_bytes: int = 0
    ) -> Launcher[Body]:
        """A launcher for `shape` work-items: on a Queue asynchronously, else synchronously.

        `shared_bytes` is the size of `ol.shared(0, dtype)`.
        """
        found: Any
        if shared_bytes:
            found = self._with_shared(shared_bytes).over(shape, group=group, on=on)
        elif "torch" in sys.modules:
            if dynamo.is_tracing():
                return dynamo.launcher(self, shape, group, on)  # type: ignore[return-value]
            found = Launchable.over(self, shape, group=group, on=on)
            found.__class__ = dynamo.TraceableLauncher
        elif on is not None or group is not None or type(shape) is not int:
            found = Launchable.over(self, shape, group=group, on=on)
        else:  # the commonest case spares a second call
            found = self._launchers.get((None, shape, None, int)) or Launchable.over(self, shape)
        return found  # type: ignore[no-any-return]

    def _with_shared(self, size: int) -> Kernel[Body]:
        if not isinstance(size, numbers.Integral) or size < 0:
            raise LaunchError(f"shared_bytes is a number of bytes, not {size!r}")
        if (sized := self._by_shared_bytes.get(size)) is None:
            sized = Kernel(self._definition._replace(shared_bytes=int(size)), self._targets)
            self._by_shared_bytes[size], sized._unsized = sized, self
        return sized

    def inspect(
        self,
        *args: Any,
        shape: Shape | None = None,
        group: Shape | None = None,
        on: Place = None,
        shared_bytes: int = 0,
    ) -> Listing:
        """Our IR, LLVM's and the assembly, for a launch with these arguments. Nothing runs."""
        if shared_bytes:
            return self._with_shared(shared_bytes).inspect(*args, shape=shape, group=group, on=on)
        launcher = Launchable.over(
            self, (group or 1) if shape is None else shape, group=group, on=on
        )
        variant, values = variant_for(launcher, args, {})
        self._check_backend(variant)
        stages = self._specialiser.stages(variant, values)
        listing = Listing("\n".join(f"--- {name} ---\n{text}" for name, text in stages.items()))
        vars(listing).update(stages)
        return listing

    @cached_property
    def _annotations(self) -> dict[str, Annotation]:
        return read_annotations(self._definition.function)

    @cached_property
    def _backends(self) -> frozenset[str] | None:
        """Those that `targets` names. Names are checked here, since that needs discovery."""
        for name in self._definition.options:
            if parse_filter(name, f"the options of {self.__name__}").wanted != (
                (name, False, None),
            ):
                raise CompileError(
                    f"the options of {self.__name__} go by backend, and {name!r} is not one"
                )
        if self._targets is None:
            return None
        wanted = parse_filter(self._targets, f"the targets of {self.__name__}").wanted
        return frozenset(plugin.name for term in wanted for plugin in term.plugins())

    def _signature(self) -> Parameters:
        return inspect.signature(self._definition.function, follow_wrapped=False)

    def _name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        code = self._definition.function.__code__
        is_plain = not (kwargs or code.co_kwonlyargcount or code.co_flags & _VARIADIC)
        if is_plain and len(args) == code.co_argcount:
            return zip(code.co_varnames, args, strict=False)
        return super()._name(args, kwargs)

    def _describe(self, named: Any) -> tuple[Arguments, tuple[tuple[str, Signature], ...]]:
        arguments, annotations = Arguments(self.__name__, is_constant), self._annotations
        return arguments, tuple(
            [(n, arguments.add(n, value, annotations.get(n))) for n, value in named]
        )

    def _specialise(self, variant: Variant, arguments: Arguments, grid: Grid) -> Specialisation:
        self._check_backend(variant)
        return self._specialiser.find(variant, arguments, grid)

    def _default_device(self) -> Device:
        device = find_device()
        if self._backends is None or device.platform.name in self._backends:
            return device
        try:
            return find_device(self._targets)
        except NoDeviceError as error:
            raise NoDeviceError(
                f"{self.__name__} is only for {self._targets}, and {error}"
            ) from None

    def _check_backend(self, variant: Variant) -> None:
        device = variant.device
        if self._backends is not None and device.plugin.name not in self._backends:
            raise LaunchError(
                f"{self.__name__} is only for {self._targets}, not for {device.term}; launch it "
                "elsewhere, or add to its targets"
            )

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise LaunchError(f"a kernel needs a shape: write {self.__name__}.over(shape)(arguments)")

    def __getitem__(self, _: object) -> NoReturn:
        raise LaunchError(
            f"write {self.__name__}.over(work_items, group=size)(arguments); the shape counts "
            "work-items, not groups"
        )

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name; or whole, where cloudpickle is in use and a worker could not import it."""
        if self._unsized is not None:
            return Kernel._with_shared, (self._unsized, self._definition.shared_bytes)
        pickler = sys.modules.get("cloudpickle")
        if pickler is None or not (
            self.__module__ == "__main__" or "<locals>" in self.__qualname__
        ):
            return self.__qualname__
        from offload_compiler.api import pickling

        arguments = (self._definition, self._targets)
        return pickling.loads, (
            Kernel,
            pickling.dumps(pickler, self._definition.function, arguments),
        )

    def __repr__(self) -> str:
        names = inspect.signature(self._definition.function, follow_wrapped=False).parameters
        return f"<Kernel {self.__name__}({', '.join(names)})>"


def definition_of(kernel: Kernel) -> Definition:
    return kernel._definition


def written_arrays(
    kernel: Kernel, rank: int, group: Shape | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Any]:
    """Those among the arguments that a launch with so many axes may write. Nothing runs."""
    variant, values = variant_for(Launchable.over(kernel, (1,) * rank, group=group), args, kwargs)
    return [values[position] for position in kernel._specialiser.written(variant, values)]


def targets_of(kernel: Kernel) -> Sequence[str] | None:
    return kernel._targets


def is_for(kernel: Kernel, backend: str) -> bool:
    return kernel._backends is None or backend in kernel._backends


@overload
def kernel(function: F, /) -> Kernel[F]: ...


@overload
def kernel(
    function: F,
    /,
    *,
    checked: bool = True,
    math: str = "default",
    targets: str | Sequence[str] | None = None,
    options: Options | None = None,
    overflow: str = "default",
) -> Kernel[F]: ...


@overload
def kernel(
    *,
    checked: bool = True,
    math: str = "default",
    targets: str | Sequence[str] | None = None,
    options: Options | None = None,
    overflow: str = "default",
) -> Callable[[F], Kernel[F]]: ...


def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    checked: bool = True,
    math: str = "default",
    targets: str | Sequence[str] | None = None,
    options: Options | None = None,
    overflow: str = "default",
) -> Kernel | Callable[[Callable[..., Any]], Kernel]:
    """Make a function a kernel: the code of one work-item. It is compiled at its first launch.

    `checked=False` drops the checks of bounds, zero division, overflow and conversions.
    `math` is "default", "strict" or "fast". `targets` limits the backends, and `options` has a dict
    for each. Integer overflow is an error where Python would give another value or NumPy would
    warn; with `overflow="wrap"` it never is, and with "raise" it always is.
    """
    check_modes(math, overflow)
    options = {} if options is None else options
    if not isinstance(options, Mapping) or not all(
        isinstance(v, Mapping) for v in options.values()
    ):
        raise CompileError(
            f'options go by backend, as in {{"host": {{"lanes": 1}}}}; not {options!r}'
        )
    by_backend = {str(name).lower(): dict(given) for name, given in options.items()}
    backends = [targets] if isinstance(targets, str) else None if targets is None else list(targets)

    def decorate(body: Callable[..., Any]) -> Kernel:
        plain = _plain_function(body, "kernel")
        remember_source(plain)
        return Kernel(Definition(plain, bool(checked), math, by_backend, overflow), backends)

    return decorate if function is None else decorate(function)


@overload
def function(body: Callable[..., Any], /) -> Helper: ...


@overload
def function(*, inline: bool | None = None) -> Callable[[Callable[..., Any]], Helper]: ...


def function(
    body: Callable[..., Any] | None = None, /, *, inline: bool | None = None
) -> Helper | Callable[[Callable[..., Any]], Helper]:
    """Optional on a helper: `inline` overrides the compiler; `@helper.on(name)` adds a body."""

    def decorate(given: Callable[..., Any]) -> Helper:
        return Helper(_plain_function(given, "function"), inline)

    return decorate if body is None else decorate(body)


def check_modes(math: str, overflow: str) -> None:
    for name, given, modes in (("math", math, MATH_MODES), ("overflow", overflow, OVERFLOW_MODES)):
        if given not in modes:
            raise CompileError(f"{name}={given!r} is not a mode; {did_you_mean(str(given), modes)}")


def _plain_function(given: object, decorator: str) -> types.FunctionType:
    if not isinstance(given, types.FunctionType):
        raise CompileError(f"@ol.{decorator} takes a plain function, not {given!r}")
    return given
