"""The kernels that are derived from another: its adjoint, its tangent, and its silent copy.

Each takes the other's scalars and arrays, and then their shadows. It is cached, judged and tuned as
any kernel is. Its captured values are those of the launch that it was derived from.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from offload.backend import Grid
from offload.backend.target import GridKind
from offload.cache import Entry, cache_in
from offload.launch.arguments import Arguments
from offload.launch.launcher import Launchable
from offload.launch.signature import Signature
from offload.launch.variant import Bounds, Specialisation, Variant
from offload.runtime.device import Device
from offload_compiler.api.captures import Captures
from offload_compiler.api.definition import Definition
from offload_compiler.api.extents import constants_in
from offload_compiler.api.making import Maker, Use
from offload_compiler.gradients.derivations import Derivation

if TYPE_CHECKING:
    from offload_compiler.gradients.adjoint.deriving import Program
    from offload_compiler.pipeline import Analysis


class Origin:
    """A kernel as one launch had it compiled. The compiler is imported when it is asked for."""

    def __init__(
        self,
        definition: Definition,
        variant: Variant,
        captures: Captures,
        key: str,
        translate: Callable[[int, bool], Program],
        order: int = 0,
    ) -> None:
        """`translate` is as `program`. `order`: how many derivatives have been taken to get it."""
        self.definition, self.variant, self.captures, self.key = definition, variant, captures, key
        self.order = order
        self.program = functools.cache(translate)
        """Given how many derivatives are taken in all, and whether its arrays are apart."""
        self.derived = functools.cache(functools.partial(DerivedKernel, self))
        self._known: dict[str, Any] = {}

    @classmethod
    def of(cls, definition: Definition, variant: Variant, bounds: Bounds) -> Origin:
        maker = Maker(definition)
        captures = maker.snapshot(variant)

        def translate(order: int, is_apart: bool) -> Program:
            from offload_compiler.gradients.adjoint.deriving import translated

            request = maker.request(Use(variant, {}, (), bounds), captures)
            return translated(request._replace(wanted=None), order, is_apart=is_apart)

        key = f"{maker.key(variant, captures)}\n{constants_in(bounds)}"
        return cls(definition, variant, captures, key, translate)

    def remembered(self, question: object, work: Callable[[], Any]) -> Any:
        """What the compiler finds, as JSON holds it. A warm start has it from the disk."""
        if (asked := repr(question)) not in self._known:
            cache, key = (
                cache_in(self.variant.device.session.settings.cache),
                f"{self.key}\n{asked}",
            )
            if not self.captures.is_portable or (entry := cache.get(key)) is None:
                from offload_compiler.pipeline import compiling

                with compiling(self.definition.function.__name__):
                    entry = Entry(b"", {"answer": work()})
                if self.captures.is_portable:
                    cache.put(key, entry)
            self._known[asked] = entry.metadata["answer"]
        return self._known[asked]


class DerivedKernel(Launchable):
    def __init__(self, origin: Origin, derivation: Derivation) -> None:
        super().__init__()
        self._origin, self._derivation = origin, derivation
        self.__name__ = f"{origin.definition.function.__name__}_{derivation.mode}"
        self._count = 0
        self._found: dict[Variant, Specialisation] = {}
        self._maker = _DerivedMaker(origin, derivation, self.__name__)

    def as_origin(self, variant: Variant) -> Origin:
        """For a derivative of this one."""
        origin, derivation = self._origin, self._derivation

        def translate(order: int, is_apart: bool) -> Program:
            from offload_compiler.gradients.adjoint.deriving import simplified

            return simplified(_derive(origin, derivation, order, variant.grid))

        key, order = self._key(variant), origin.order + (derivation.mode != "primal")
        return Origin(origin.definition, variant, origin.captures, key, translate, order)

    def _key(self, variant: Variant) -> str:
        return f"{self._origin.key}\n{self._derivation}\n{variant.grid}"

    def _signature(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(f"_{n}", kind) for n in range(self._count)])

    def _name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._count = len(args)
        return [(f"_{number}", value) for number, value in enumerate(args)]

    def _describe(self, named: Any) -> tuple[Arguments, tuple[tuple[str, Signature], ...]]:
        arguments = Arguments(self.__name__)
        return arguments, tuple([(name, arguments.add(name, value)) for name, value in named])

    def _specialise(self, variant: Variant, arguments: Arguments, grid: Grid) -> Specialisation:
        if (found := self._found.get(variant)) is None:
            use, launch = Use(variant, {}, (), {}), (grid, arguments.values)
            code = self._maker.obtain(use, self._origin.captures, self._key(variant), launch)
            found = self._found[variant] = Specialisation(code.executable, [], {}, {}, code.judge)
        return found.for_launch(grid, arguments)

    def _default_device(self) -> Device:
        device: Device = self._origin.variant.device.public
        return device

    def __repr__(self) -> str:
        return f"<Kernel {self.__name__}>"


def _derive(origin: Origin, derivation: Derivation, order: int, grid: GridKind) -> Program:
    from offload_compiler.gradients.adjoint.deriving import derive

    return derive(origin.program(order, derivation.setting.is_apart), derivation, grid)


class _DerivedMaker(Maker):
    def __init__(self, origin: Origin, derivation: Derivation, name: str) -> None:
        super().__init__(origin.definition._replace(rounds=None, own_arrays=0))
        self._origin, self._derivation, self._name = origin, derivation, name
        self._analyses: dict[GridKind, Analysis] = {}

    def _is_judged(self) -> bool:
        return not self._derivation.setting.is_alone

    def _races(self, analysis: Analysis) -> dict[str, Any]:
        from offload_compiler.gradients.adjoint.writes import facts_of_updates

        return facts_of_updates(analysis.kernel)

    def _analyse(self, use: Use, captures: Captures, *, interpreted: bool = False) -> Analysis:
        from offload_compiler.gradients.adjoint.deriving import lowered

        origin, derivation, grid = self._origin, self._derivation, use.variant.grid
        if grid not in self._analyses:
            order = origin.order + (derivation.mode != "primal")
            self._analyses[grid] = lowered(_derive(origin, derivation, order, grid), self._name)
        return self._analyses[grid]

    def __repr__(self) -> str:
        return self._name
