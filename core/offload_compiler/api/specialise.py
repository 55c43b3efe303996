"""Chooses a kernel's code for a launch, by its signature, its captures and its extents."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from offload.backend import Grid
from offload.errors import CompileError
from offload.launch.arguments import Arguments
from offload.launch.variant import Specialisation, Variant
from offload.remembering import remember
from offload_compiler.api.captures import guards_hold
from offload_compiler.api.definition import Definition, is_judged
from offload_compiler.api.extents import (
    MoreWanted,
    Sizes,
    constants_in,
)
from offload_compiler.api.making import Code, FirstLaunch, Maker, Use

T = TypeVar("T")

_CHANGES_BEFORE_WARNING = 5


class Specialiser:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._sizes: dict[Variant, Sizes] = {}
        self._maker = Maker(definition)
        self._by_variant: dict[Hashable, Specialisation] = {}
        self._by_key: dict[Hashable, Code] = {}
        self._changes = 0

    def find(self, variant: Variant, arguments: Arguments, grid: Grid) -> Specialisation:
        launch = grid, arguments.values
        found = self._with_extents(lambda use: self._find(use, launch), variant, arguments.values)
        return found.for_launch(grid, arguments)

    def stages(self, variant: Variant, values: Sequence[Any]) -> dict[str, str]:
        return self._with_extents(self._maker.stages, variant, values)

    def written(self, variant: Variant, values: Sequence[Any]) -> list[int]:
        return self._with_extents(self._maker.written, variant, values)

    def _with_extents(self, work: Callable[[Use], T], variant: Variant, values: Sequence[Any]) -> T:
        if (sizes := self._sizes.get(variant)) is None:
            # The library's own kernels meet every layout.
            sizes = Sizes(variant.device, follows_strides=is_judged(self._definition.function))
            remember(self._sizes, variant, sizes)
        while True:
            wanted, rows, generality = sizes.wanted, sizes.rows, sizes.generality
            bounds, is_exact = sizes.bounds_for(values)
            try:
                return work(Use(variant, wanted, rows, bounds))
            except MoreWanted as more:
                sizes.want(more)
            except CompileError:
                if is_exact:
                    raise
                sizes.generality = generality - 1

    def _find(self, use: Use, launch: FirstLaunch) -> Specialisation:
        found = self._find_for(use, launch)
        if found.judge is not None and not found.judge.suits(launch[1]):
            return self._find_for(use._replace(may_overlap=True), launch)
        return found

    def _find_for(self, use: Use, launch: FirstLaunch) -> Specialisation:
        variant, slot = use.variant, (use.variant, use.may_overlap, *use.bounds.items())
        previous = self._by_variant.get(slot)
        if previous is not None and guards_hold(previous.guards):
            return previous
        captures = self._maker.snapshot(variant)
        extents = sorted(use.wanted.items()), use.rows, constants_in(use.bounds), use.may_overlap
        key = f"{self._maker.key(variant, captures)}\n{extents}"
        # The interpreter runs the very functions that it was given, and not equal ones.
        is_interpreted = self._maker.is_interpreted(variant)
        own_key = key, variant.device, *captures.identities
        code = None if is_interpreted else self._by_key.get(own_key)
        if code is None:
            if previous is not None and not is_interpreted:
                self._note_change(previous.captured, captures.named)
            if is_interpreted:
                code = self._maker.interpret(use, captures)
            else:
                code = self._maker.obtain(use, captures, key, launch)
            remember(self._by_key, own_key, code)
        executable, judge = code
        found = Specialisation(executable, captures.guards, captures.named, use.bounds, judge)
        remember(self._by_variant, slot, found)
        return found

    def _note_change(self, before: dict[str, str], after: dict[str, str]) -> None:
        self._changes += 1
        if self._changes == _CHANGES_BEFORE_WARNING:
            changed = [name for name in after if before.get(name) != after[name]]
            warnings.warn(
                f"{self._definition.function.__name__} keeps being compiled again, because "
                f"{' and '.join(changed) or 'a helper'} keeps changing; pass it as an argument",
                RuntimeWarning,
                stacklevel=8,
            )
