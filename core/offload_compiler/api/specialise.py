"""Chooses a kernel's code for a launch, by its signature, its captures and its extents."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from offload.backend import Grid
from offload.launch.arguments import Arguments
from offload.launch.variant import Bounds, Specialisation, Variant
from offload.runtime.state import DeviceState
from offload_compiler.api.captures import guards_hold
from offload_compiler.api.definition import Definition
from offload_compiler.api.extents import (
    MOST_SHAPES_OF_ROWS,
    MoreWanted,
    Rows,
    Wanted,
    bounds_for,
    bounds_of_rows,
    constants_in,
)
from offload_compiler.api.making import Code, FirstLaunch, Maker, Use

T = TypeVar("T")

_MOST_REMEMBERED = 256
_CHANGES_BEFORE_WARNING = 5


class Specialiser:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._wanted: dict[Variant, tuple[Wanted, Rows | None]] = {}
        self._shapes_of_rows: dict[Variant, list[Bounds]] = {}
        self._maker = Maker(definition)
        self._by_variant: dict[Hashable, Specialisation] = {}
        self._by_key: dict[tuple[str, DeviceState], Code] = {}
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
        wanted, rows = self._wanted.get(variant, ({}, None)) if self._wanted else ({}, None)
        while True:
            bounds = bounds_for(wanted, values)
            if rows:
                bounds = {**bounds, **self._admitted(variant, bounds_of_rows(rows, values), bounds)}
            try:
                return work(Use(variant, wanted, rows, bounds))
            except MoreWanted as more:
                wanted, rows = more.wanted, rows if more.rows is None else more.rows
                _remember(self._wanted, variant, (wanted, rows))

    def _admitted(self, variant: Variant, rows: Bounds, needed: Bounds) -> Bounds:
        """What is assumed of these rows, while the kernel has not met too many kinds."""
        if (seen := self._shapes_of_rows.get(variant)) is None:
            _remember(self._shapes_of_rows, variant, seen := [])
        if rows not in seen and len(seen) < MOST_SHAPES_OF_ROWS:
            seen.append(rows)
        fixed = constants_in(needed)
        return {at: ends for at, ends in rows.items() if at not in fixed} if rows in seen else {}

    def _find(self, use: Use, launch: FirstLaunch) -> Specialisation:
        variant, slot = use.variant, (use.variant, *use.bounds.items())
        previous = self._by_variant.get(slot)
        if previous is not None and guards_hold(previous.guards):
            return previous
        captures = self._maker.snapshot(variant)
        extents = sorted(use.wanted.items()), use.rows, constants_in(use.bounds)
        key = f"{self._maker.key(variant, captures)}\n{extents}"
        # The interpreter runs the very functions that it was given, and not equal ones.
        is_interpreted = self._maker.is_interpreted(variant)
        code = None if is_interpreted else self._by_key.get((key, variant.device))
        if code is None:
            if previous is not None and not is_interpreted:
                self._note_change(previous.captured, captures.named)
            if is_interpreted:
                code = self._maker.interpret(use, captures)
            else:
                code = self._maker.obtain(use, captures, key, launch)
            _remember(self._by_key, (key, variant.device), code)
        executable, judge = code
        found = Specialisation(executable, captures.guards, captures.named, use.bounds, judge)
        _remember(self._by_variant, slot, found)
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


def _remember(table: dict[Any, Any], key: object, value: object) -> None:
    if len(table) >= _MOST_REMEMBERED:
        table.clear()
    table[key] = value
