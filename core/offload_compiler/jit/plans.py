"""How a formula's leaves become the launch of a sweep, and that written out to be repeated.

The general way costs some microseconds, which is as much as a sweep over thousands of elements.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.races.judge import own_their_memory
from offload.races.placement import Footing
from offload.runtime.host_arrays import HostArray
from offload_compiler.api.kernel import Kernel
from offload_compiler.jit.places import Place
from offload_compiler.jit.shortcuts import Writer
from offload_compiler.jit.sweeps import Shape

Repeat = Callable[[Place, Sequence[Any], Any], Any]
"""Takes the leaves and the target, and gives the result. None if they are unlike the last."""
_ndarray = np.ndarray


class Plan(NamedTuple):
    """For leaves and a target of certain layouts."""

    operands: Callable[..., tuple[Any, ...]] | None
    """From the leaves to the kernel's, if they differ: what is small is computed ahead."""
    kinds: tuple[Any, ...]
    """Of the kernel's operands, by `kind_of`."""
    ranges: Sequence[tuple[int, range]]
    arrays: Sequence[int]
    reshaped: Sequence[tuple[int, Shape | None, Shape | None]]
    kernel: Kernel
    grid: Shape
    new: tuple[Shape, np.dtype[Any], Shape | None]
    """The result's shape in the order of its memory, its dtype, and how to transpose that."""
    may_fail: bool


def kind_of(operand: Any) -> Any:
    return (_ndarray, operand.dtype) if type(operand) is _ndarray else type(operand)


def written_out(
    plan: Plan, place: Place, leaves: Sequence[Any], target: HostArray | None, copied: Sequence[int]
) -> Repeat:
    """`copied`: the leaves that may overlap the target. The plan is for copies of those."""
    writer = Writer({"ndarray": _ndarray, "empty": np.empty, "overlapping": overlapping_among})
    names = [f"v{number}" for number in range(len(leaves))]
    tests = [f"place is {writer.refer(place)}"]
    for name, value in zip([*names, "target"], [*leaves, target], strict=True):
        if value is target and value is not None and name != "target":
            tests.append(f"{name} is target")
        else:
            tests.append(f"type({name}) is {writer.refer(type(value))}")
            facts = ("shape", "strides", "dtype") if type(value) is _ndarray else ()
            tests += [f"{name}.{fact} == {writer.refer(getattr(value, fact))}" for fact in facts]
    tests += ["target.flags.writeable"] * (target is not None)
    lines = [f"[{', '.join(names)}] = leaves", f"if not ({' and '.join(tests)}): return None"]
    lines += [f"{names[at]} = place.copy({names[at]})" for at in copied]
    apart = {names[at] for at, leaf in enumerate(leaves) if at in copied or leaf is target}
    if plan.operands is not None:
        given, names = ", ".join(names), [f"w{number}" for number in range(len(plan.kinds))]
        lines.append(f"[{', '.join(names)}] = {writer.refer(plan.operands)}({given})")
        for name, kind in zip(names, plan.kinds, strict=True):
            is_array = type(kind) is tuple
            found = f"{writer.refer(kind_of)}({name}) !=" if is_array else f"type({name}) is not"
            lines.append(f"if {found} {writer.refer(kind)}: return None")
    lines += [
        f"if {names[at]} not in {writer.refer(each)}: return None" for at, each in plan.ranges
    ]
    if target is None:
        shape, dtype, order = plan.new
        lines.append(f"target = empty({shape}, {writer.refer(dtype)})")
        lines += [f"target = target.transpose({order})"] * (order is not None)
    else:
        lines += _unless_apart([names[at] for at in plan.arrays if names[at] not in apart])
    names.append("target")
    for at, order, merged in plan.reshaped:
        names[at] += f".transpose({order})" * (order is not None)
        names[at] += f".reshape({merged})" * (merged is not None)
    if place.records:
        launch = f"{writer.refer(plan.kernel)}, {plan.grid}, (), [{', '.join(names)}]"
        lines.append(f"place.run_in_parallel({launch})")
    else:
        launcher = writer.calling(plan.kernel.over(plan.grid, on=place.device))
        lines.append(f"{launcher}({', '.join(names)})")
    return writer.function("place, leaves, target", [*lines, "return target"])


def _unless_apart(arrays: Sequence[str]) -> list[str]:
    """Arrays that have other owners are apart, and only the rest get a closer look."""
    lines = [
        "if (owner := target.base) is None: owner = target",
        "is_owned = type(owner) is ndarray and owner.flags.owndata",
    ] * bool(arrays)
    for name in arrays:
        is_apart = "is_owned and other is not owner and type(other) is ndarray"
        lines += [
            f"if (other := {name}.base) is None: other = {name}",
            f"if not ({is_apart} and other.flags.owndata):",
            f"    if overlapping([{name}], [0], target): return None",
        ]
    return lines


def overlapping_among(
    operands: Sequence[Any], arrays: Sequence[int], target: HostArray
) -> list[int]:
    """Those that share memory with the target, other than element for element."""
    owner, found = target if target.base is None else target.base, []
    for position in arrays:
        array = operands[position]
        is_apart = own_their_memory((owner, array if array.base is None else array.base))
        if is_apart or array is target or not np.may_share_memory(array, target):
            continue
        is_small = array.size < target.size  # then a copy costs less than a closer look
        if is_small or (
            not _is_same(array, target) and Footing.of(array).overlaps(Footing.of(target))
        ):
            found.append(position)
    return found


def _is_same(first: HostArray, second: HostArray) -> bool:
    is_alike = (first.shape, first.strides, first.dtype) == (
        second.shape,
        second.strides,
        second.dtype,
    )
    corner = (slice(1),) * first.ndim  # far quicker than their addresses
    return is_alike and bool(np.may_share_memory(first[corner], second[corner]))
