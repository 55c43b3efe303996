"""A device's arrays as NumPy's, for as long as a kernel is interpreted."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from offload.runtime.allocator import Allocation
from offload.runtime.layout import Layout
from offload.runtime.transfer import Region, fetch, store


@contextmanager
def on_the_host(arguments: Sequence[Any], written: Container[int]) -> Iterator[list[Any]]:
    values = list(arguments)
    sharing: dict[Allocation, dict[int, Region]] = {}
    for position, argument in enumerate(arguments):
        if isinstance(argument, Region):
            layout = argument.layout
            if (view := argument.host_view()) is None and layout.size:
                sharing.setdefault(argument.allocation, {})[position] = argument
            values[position] = np.empty(layout.shape, layout.dtype) if view is None else view
    for regions in sharing.values():  # one copy, so that views of one array still overlap
        starts, ends = zip(*(region.layout.span() for region in regions.values()), strict=True)
        whole = Layout(np.dtype(np.uint8), (max(ends) - min(starts),), (1,), min(starts))
        copy = fetch(next(iter(regions.values()))._replace(layout=whole))
        for position, (_, _, (dtype, shape, strides, offset)) in regions.items():
            values[position] = np.ndarray(shape, dtype, copy, offset - whole.offset, strides)
    try:
        yield values
    finally:
        for regions in sharing.values():
            for position in filter(written.__contains__, regions):
                store(regions[position], values[position])
