"""A program that finds an active value equal to one from an earlier call may skip its work.

What it then uses has no gradient. So all that it keeps between calls is tainted.
"""

import math
from typing import Any

import numpy as np

from offload_compiler.gradients.levels import current
from offload_compiler.gradients.rules import find
from offload_compiler.gradients.tracing.calls import call_by_rule, stands_in_for
from offload_compiler.gradients.tracing.changes import changed_by_any
from offload_compiler.gradients.tracing.following import tool
from offload_compiler.gradients.tracing.reach import ARRAYS, NUMBERS, Reach
from offload_compiler.gradients.tracing.rewriting import TESTS_OF_EQUALITY
from offload_compiler.gradients.tracing.scopes import Scope, here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.gradients.tracing.watches import Watch

_OF_A_MEMO = (
    "this finds a value from an earlier call, and what was kept with it has no gradient",
    "compute it anew under a gradient, or compare ol.stop_gradient() of the value",
)
_PASSIVE = (int, str, bytes, type(None))


def note_test(site: Site, left: Any, right: Any, result: Any, when_equal: bool) -> None:
    """`result` is that of a test of the two, or their difference. It may be an array."""
    scope, level = here.scope, current()
    if level is None or (isinstance(left, _PASSIVE) and not scope.marks):
        return
    if not isinstance(result, (bool, np.bool_, *NUMBERS, *ARRAYS)):
        return
    for kept, new in ((left, right), (right, left)):
        if kept is None or (type(kept) is int and not scope.marks) or level.is_active(kept):
            continue
        if isinstance(new, (*NUMBERS, *ARRAYS)) and not level.is_active(new):
            continue
        if isinstance(new, ARRAYS) and new.size > 1 and isinstance(kept, NUMBERS):
            continue
        if np.all(result) if when_equal else not np.any(result):
            _found_equal(site, new, kept)


@tool
def tested_unseen(site: Site, values: Any) -> None:
    """They are the inputs of a compiled loop, which may compare any two of them."""
    reach, is_active = Reach(here.scope, values), current().is_active
    numbers = {each: each for each in reach.numbers if each and is_active(each)}
    for kept in reach.numbers:
        if kept in numbers and not is_active(kept):
            _found_equal(site, numbers[kept], kept)
    arrays = [each for each in reach.arrays if type(each) is np.ndarray and each.size]
    for new in filter(is_active, arrays):
        for kept in arrays:
            if (kept.shape, kept.dtype) != (new.shape, new.dtype) or is_active(kept):
                continue
            if kept.flat[middle := new.size // 2] == new.flat[middle] and np.array_equal(kept, new):
                _found_equal(site, new, kept)


def _found_equal(site: Site, new: Any, kept: Any) -> None:
    scope = here.scope
    if site.reached([new]) and id(kept) in _kept(scope).seen and not site.reached([kept]):
        Watch(current(), site, _OF_A_MEMO, [new]).taint_passive(_kept(scope))
        scope.kept = Reach(scope)
        scope.captures.clear()


def _kept(scope: Scope) -> Reach:
    """What the program changes as it runs, and has not yet assigned in this call."""
    if scope.kept is None:
        found = changed_by_any(scope, Reach(scope, scope.roots))
        scope.kept = Reach(scope, [each for each in found if id(each) not in scope.assigned])
    return scope.kept  # type: ignore[no-any-return]


@tool
def assigned(site: Site, value: Any) -> Any:
    here.scope.assigned.add(id(value))
    return value


def _testing(function: Any) -> None:
    @stands_in_for(function)
    def stand_in(site: Site, /, *args: Any, **kwargs: Any) -> Any:
        result = call_by_rule(site, function, find(function), *args, **kwargs)
        if len(args) > 1:
            note_test(site, args[0], args[1], result, when_equal=True)
        return result


for _function in (*(getattr(np, name) for name in TESTS_OF_EQUALITY), math.isclose):
    _testing(_function)
