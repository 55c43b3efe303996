"""The kernels that apply a function. What reads and stores is built up for each arity."""

import functools
from collections.abc import Callable
from typing import Any

from offload_compiler.api.intrinsics import global_id
from offload_compiler.api.kernel import Kernel, kernel

Access = Callable[..., Any]
Ranks = int | tuple["Ranks", ...]
"""The number of a result's axes, or for a tuple those of its items."""


def _nothing(*args: Any) -> Any:
    return ()


@functools.cache
def _reader(ranks: tuple[int | None, ...]) -> Access:
    """For each operand, the number of leading indices that it takes; None if it is a scalar."""
    if not ranks:
        return _nothing
    rank, read_others = ranks[0], _reader(ranks[1:])

    def read(operands: Any, at: Any) -> Any:
        if rank is None:
            return (operands[0], *read_others(operands[1:], at))
        if rank == 0:  # it has an axis of one element in their place
            return (operands[0][0], *read_others(operands[1:], at))
        return (operands[0][at[:rank]], *read_others(operands[1:], at))

    return read


@functools.cache
def storer(ranks: Ranks) -> Access:
    if ranks == ():
        return _nothing
    if isinstance(ranks, tuple):
        store_first, store_others = storer(ranks[0]), storer(ranks[1:])

        def store_items(targets: Any, at: Any, values: Any) -> None:
            store_first(targets[0], at, values[0])
            store_others(targets[1:], at, values[1:])

        return store_items
    if ranks == 0:
        return _store_number
    store_row = storer(ranks - 1)

    def store_array(target: Any, at: Any, value: Any) -> None:
        length = target.shape[len(at)]
        assert len(value) == length, f"the result has {len(value)} elements, not {length}"
        if isinstance(value, (tuple, list)):
            for index in range(length):
                store_row(target, (*at, index), value[index])
        else:
            assert value.shape[-1] == target.shape[-1], "the result's rows have another length"
            target[at] = value

    return store_array


def _store_number(target: Any, at: Any, value: Any) -> None:
    target[at] = value


def _position(rank: Any) -> Any:
    if rank == 1:
        return (global_id(0),)
    if rank == 2:
        return global_id(0), global_id(1)
    return global_id(0), global_id(1), global_id(2)


@functools.lru_cache(4096)
def kernel_for(
    function: Any,
    rank: int,
    inputs: tuple[int | None, ...],
    outputs: Ranks,
    math: str,
    checked: bool = True,
) -> Kernel:
    """It takes a tuple of the operands, and then the result or a tuple of those."""
    read, store = _reader(inputs), storer(outputs)

    def elementwise(operands: Any, targets: Any) -> None:
        at = _position(rank)
        store(targets, at, function(*read(operands, at)))

    elementwise.__name__ = function.__name__  # for profiles
    return kernel(elementwise, math=math, checked=checked)
