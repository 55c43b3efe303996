"""Histograms. Several copies are filled, so that work-items seldom meet, and then added up."""

from typing import Any, NamedTuple

import numpy as np

from offload.runtime.host_arrays import check_meaning
from offload.runtime.places import Place
from offload_compiler.algorithms import reduce, views
from offload_compiler.algorithms.folds import Fold, fold_columns
from offload_compiler.algorithms.operands import NUMBERS, REAL, SERIAL, Job
from offload_compiler.algorithms.segments import own_stretch
from offload_compiler.algorithms.views import Data
from offload_compiler.api.dynamo import untraced
from offload_compiler.api.intrinsics import atomic_add, global_id
from offload_compiler.api.kernel import kernel

_MOST_BINS = 1 << 30
_MOST_COPIES = 64
_ELEMENTS_FOR_A_COPY = 1 << 15
_ELEMENTS_FOR_A_BIN = 16
_NEIGHBOURS = 1024
"""On a GPU, so many work-items in a row fill the same copy."""


class Spacing(NamedTuple):
    """Of even bins, so that a value's position among them is `(value - low) * scale`."""

    scale: Any
    margin: Any
    """No edge's position is as far from its number."""


def _spacing(edges: np.ndarray[Any, Any]) -> Spacing:
    kind, count = edges.dtype.type, len(edges) - 1
    with np.errstate(all="ignore"):
        scale = kind(count / (float(edges[-1]) - float(edges[0])))
        errors = abs((edges - edges[0]) * scale - np.arange(count + 1))
        return Spacing(scale, kind(errors.max() + 4 * float(np.finfo(kind).eps) * count))


def _guess(element: Any, edges: Any, spacing: Any) -> Any:
    """With n bins: its bin, n if it is in none, or n + 1 if only the edges can tell."""
    value, count = edges.dtype.type(element), np.int32(len(edges) - 1)
    found = count + 1
    if spacing is not None:
        position = (value - edges[0]) * spacing.scale
        fraction = position - np.floor(position)
        is_clear = (spacing.margin < fraction) & (fraction < 1 - spacing.margin)
        found = np.int32(position) if is_clear else found
    return found if (edges[0] <= value) & (value <= edges[-1]) else count


def _search(element: Any, edges: Any, spacing: Any) -> Any:
    value, first, last = edges.dtype.type(element), 0, len(edges) - 2
    if spacing is not None:
        near = min(max(int((value - edges[0]) * spacing.scale), 0), last)
        if edges[near] <= value < edges[near + 1]:
            return near
    while first < last:
        middle = (first + last + 1) >> 1
        first, last = (middle, last) if edges[middle] <= value else (first, middle - 1)
    return first


# On the host, guessing suits vectors and counting does not, so they are two kernels.
@kernel(checked=False)
def _guess_bins(data: Any, edges: Any, spacing: Any, guesses: Any) -> None:
    guesses[global_id()] = _guess(data[global_id()], edges, spacing)


@kernel(options=SERIAL, checked=False)
def _fill_own_copy(
    data: Any, weights: Any, edges: Any, spacing: Any, copies: Any, guesses: Any
) -> None:
    counts = copies[global_id()]
    for index in range(*own_stretch(len(data))):
        if guesses[index] == len(edges):
            counts[_search(data[index], edges, spacing)] += _weight(weights, index, counts)
        else:
            counts[guesses[index]] += _weight(weights, index, counts)


@kernel(checked=False)
def _fill_atomically(data: Any, weights: Any, edges: Any, spacing: Any, copies: Any) -> None:
    index = global_id()
    counts, found = copies[index // _NEIGHBOURS % len(copies)], _guess(data[index], edges, spacing)
    if found == len(edges):
        found = np.int32(_search(data[index], edges, spacing))
    if found < len(edges) - 1:
        atomic_add(counts, found, _weight(weights, index, counts))


@kernel
def _assign(out: Any, data: Any) -> None:
    out[global_id()] = data[global_id()]


def _weight(weights: Any, index: Any, counts: Any) -> Any:
    if weights is None:
        return 1
    return counts.dtype.type(weights[index])


def _find_edges(job: Job, data: Data, bins: Any, range: Any) -> tuple[np.ndarray[Any, Any], bool]:
    """NumPy's, and whether they are evenly spaced."""
    if isinstance(bins, str):
        raise job.refuse(
            f"takes a number of bins or their edges, not {bins!r}; see np.histogram_bin_edges"
        )
    if isinstance(bins, int | np.integer) and bins > _MOST_BINS:
        raise job.refuse(f"takes at most {_MOST_BINS:,} bins, not {bins:,}")
    check_meaning(range)
    if not isinstance(bins, int) and (listed := job.read("the edges", bins)) is not None:
        bins = listed
    is_even, extremes = isinstance(bins, int) or np.ndim(bins) == 0, []
    if is_even and data.dtype.kind in "mM":
        raise job.refuse("takes the bins' edges for times, as NumPy does; make them with arange")
    if is_even and range is None and data.size:
        extremes = [reduce.min(data, on=job.place), reduce.max(data, on=job.place)]
    try:
        sample = np.array(extremes, np.uint8 if data.dtype.kind == "b" else data.dtype)
        edges = np.histogram_bin_edges(sample, bins, range)
        if len(edges) < 2 or not (is_even or (edges == edges).all()):
            raise ValueError("there must be two edges or more, and no nan")
    except (TypeError, ValueError) as error:
        raise job.refuse(f"cannot use bins={bins!r} with range={range!r}: {error}") from None
    return edges, is_even


@untraced
def histogram(
    a: Any, bins: Any = 10, range: Any = None, weights: Any = None, *, on: Place = None
) -> tuple[Any, Any]:
    """The counts and the edges, as `np.histogram` gives them. `bins` is a number, or the edges."""
    job = Job("ol.histogram", a, on)
    data = job.take(a, REAL + "mM")
    weighing = None if weights is None else job.take(weights, NUMBERS)
    if weighing is not None:
        if weighing.shape != data.shape:
            raise job.refuse(f"needs weights of the shape {data.shape}, not {weighing.shape}")
        weighing = job.reshape(weighing, (data.size,))
    data = job.reshape(data, (data.size,))
    edges, is_even = _find_edges(job, data, bins, range)
    spacing = _spacing(edges) if is_even else None
    if data.dtype.kind in "mM" or edges.dtype.kind in "mM":
        data, compared = _as_ticks(job, data, edges)
    else:
        compared = edges if is_even else edges.astype(np.result_type(edges, data.dtype))
    if weighing is None or weighing.dtype.kind != "c":
        return job.give(_count(job, data, weighing, compared, spacing)), job.give(edges)
    counts = job.result(len(edges) - 1, weighing.dtype)
    for out, part in zip(*map(views.complex_parts, (counts, weighing)), strict=True):
        job.run(_assign, len(out), out, _count(job, data, part, compared, spacing))
    return job.give(counts), job.give(edges)


def _as_ticks(job: Job, data: Data, edges: np.ndarray[Any, Any]) -> tuple[Data, Any]:
    """Times as integers of one unit. NaT is then below every edge."""
    if edges.dtype.kind != data.dtype.kind:
        raise job.refuse(f"cannot put {data.dtype} into bins of {edges.dtype}; convert the edges")
    if (common := np.result_type(edges, data.dtype)) != data.dtype:
        job.run(_assign, data.size, finer := job.scratch(data.size, common), data)
        data = finer
    return views.reinterpret(data, np.int64), edges.astype(common).view(np.int64)


def _count(job: Job, data: Data, weighing: Data, edges: Any, spacing: Spacing | None) -> Data:
    count = len(edges) - 1
    dtype = working = np.dtype(np.int64) if weighing is None else weighing.dtype
    if weighing is not None:
        is_wide = dtype.kind == "f" and "float64" not in job.device.info["lacks"]
        working = np.dtype("f8" if is_wide else "f4" if dtype.kind == "f" else "i8")
    # The number does not depend on the threads, so nor does the rounding of weights on the host.
    wanted = data.size // max(_ELEMENTS_FOR_A_COPY, _ELEMENTS_FOR_A_BIN * count)
    copies = job.fill(job.scratch((min(max(wanted, 1), _MOST_COPIES), count + 1), working), 0)
    bounds = job.upload(edges)
    if job.threads:
        guesses = job.scratch(data.size, np.uint16 if count + 1 < 1 << 16 else np.uint32)
        job.run(_guess_bins, data.size, data, bounds, spacing, guesses)
        job.run(_fill_own_copy, len(copies), data, weighing, bounds, spacing, copies, guesses)
    else:
        job.run(_fill_atomically, data.size, data, weighing, bounds, spacing, copies)
    copies = copies[:, :count]
    if isinstance(copies, np.ndarray):
        with np.errstate(all="ignore"):
            return copies.sum(0).astype(dtype, copy=False)
    level = fold_columns(job, copies[None], Fold(np.add, working, True), None, dtype)
    return job.reshape(level[0], (count,))
