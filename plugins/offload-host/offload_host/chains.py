"""Finds the launches in a row that may be fused: no work-item needs what another has written."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from offload_host.kernel import HostKernel
from offload_host.skewing import Sweep, Touched

_LEAST_BYTES = 1 << 17
_LONGEST, _MOST_OPERATIONS, _MOST_ARRAYS = 16, 400, 12
"""Past these, the registers and the CPU's prefetchers run out, and compiling takes long."""


class Link(NamedTuple):
    """A launch that may be in a chain."""

    kernel: HostKernel
    shape: tuple[int, ...]
    sweep: Sweep
    words: int
    """Of its arguments."""


class Chain(NamedTuple):
    """All that the fused code depends on. It takes the arguments of each kernel in turn."""

    kernels: tuple[HostKernel, ...]
    same: tuple[tuple[int, int], ...]
    """The position of each array that an earlier one is too, and of that one."""


@functools.lru_cache(32)
def chains_of(links: tuple[Link | None, ...]) -> dict[int, Chain]:
    """By their first launches. None stands for a launch that cannot be fused."""
    found, start = {}, 0
    while start < len(links):
        chain = _longest(links[start : start + _LONGEST])
        if chain.kernels[1:]:
            found[start] = chain
        start += max(len(chain.kernels), 1)
    return found


def _longest(links: Sequence[Link | None]) -> Chain:
    taken, same, words = list[Link](), list[tuple[int, int]](), 0
    uses: set[Touched] = set()
    firsts: dict[object, int] = {}
    for link in links:
        if link is None or not _may_follow(taken, link):
            break
        arrays = link.sweep.arrays
        identities = {*map(_identity, arrays)}
        if (taken and identities.isdisjoint(firsts)) or len(identities | {*firsts}) > _MOST_ARRAYS:
            break
        if not all(_go_together(a, b) for a in arrays for b in {*uses, *arrays}):
            break
        for array in arrays:
            position = words + array.reach.position
            if (first := firsts.setdefault(_identity(array), position)) != position:
                same.append((position, first))
        taken.append(link)
        uses, words = {*uses, *arrays}, words + link.words
    return Chain(tuple(link.kernel for link in taken), tuple(same))


def _may_follow(earlier: Sequence[Link], link: Link) -> bool:
    if not earlier:
        return link.sweep.size >= _LEAST_BYTES
    is_alike = (link.shape, link.kernel.family) == (earlier[0].shape, earlier[0].kernel.family)
    return is_alike and sum(e.kernel.operations for e in (*earlier, link)) <= _MOST_OPERATIONS


def _identity(array: Touched) -> object:
    return array.address, array.shape, array.strides, array.reach.itemsize


def _go_together(a: Touched, b: Touched) -> bool:
    """Whether any element that both touch, and one writes, is one work-item's in both."""
    (start, end), (low, high) = a.span(), b.span()
    if not (start < high and low < end and (a.reach.is_written or b.reach.is_written)):
        return True
    is_same = _identity(a) == _identity(b) and a.reach.own == b.reach.own
    return is_same and bool(a.reach.own) and a.has_own_elements
