"""Segments of an array with one axis. Segment `n` is `a[offsets[n] : offsets[n + 1]]`."""

from typing import Any, NamedTuple

import numpy as np

from offload_compiler.algorithms.operands import Axis, Job
from offload_compiler.algorithms.views import Data
from offload_compiler.api.intrinsics import global_id, global_size

Offsets = np.ndarray[Any, Any]


def read_offsets(job: Job, given: Any, data: Data, axis: Axis = None, *, whole: bool) -> Offsets:
    """They are checked on the host, so kernels may trust them. `whole`: they must cover `data`."""
    if axis is not None:
        raise job.refuse(f"takes axis= or offsets=, not both; drop axis={axis!r}")
    if data.ndim != 1:
        raise job.refuse(f"takes offsets= for an array with one axis, not the shape {data.shape}")
    if (offsets := job.read("the offsets", given)) is None:
        offsets = np.asarray(given)
    if offsets.ndim != 1 or not offsets.size or offsets.dtype.kind not in "iu":
        raise job.refuse(
            "takes as offsets the start of each segment and the end of the last, as integers "
            f"along one axis; not {offsets.dtype} of shape {offsets.shape}"
        )
    if (falls := offsets[1:] < offsets[:-1]).any():
        at = int(falls.argmax())
        raise job.refuse(
            f"needs offsets that never fall, but offsets[{at}] is {offsets[at]} and the next is "
            f"{offsets[at + 1]}; make them with a cumulative sum of the lengths"
        )
    first, last = int(offsets[0]), int(offsets[-1])
    if first < 0 or last > len(data) or (whole and last - first != len(data)):
        raise job.refuse(
            f"needs offsets that {'run' if whole else 'lie'} from 0 to the array's length, "
            f"{len(data)}; these run from {first} to {last}"
        )
    return np.ascontiguousarray(offsets, np.int64)


def longest(offsets: Offsets) -> int:
    return int((offsets[1:] - offsets[:-1]).max(initial=0))


class Pieces(NamedTuple):
    """Segments, cut up so that a long one does not fall to one work-item."""

    bounds: Offsets
    """The pieces' offsets among the elements."""
    offsets: Offsets
    """The segments' offsets among the pieces."""
    origins: Offsets
    """For each piece, where its segment starts."""


def cut(offsets: Offsets, span: int) -> Pieces:
    counts = -((offsets[:-1] - offsets[1:]) // span)
    firsts = np.concatenate([[0], np.cumsum(counts)])
    origins = np.repeat(offsets[:-1], counts)
    starts = origins + (np.arange(len(origins)) - np.repeat(firsts[:-1], counts)) * span
    return Pieces(np.append(starts, offsets[-1]), firsts, origins)


_LEAST_STRETCH_ON_THE_HOST, _LEAST_STRETCH = 1 << 13, 1 << 6


def count_stretches(job: Job, length: int, most: int) -> int:
    """Among how many work-items to share an array out: one a thread, or up to `most` on a GPU."""
    if job.threads:
        return min(job.threads, -(-length // _LEAST_STRETCH_ON_THE_HOST))
    return min(most, -(-length // _LEAST_STRETCH))


def own_stretch(length: int) -> tuple[int, int]:
    """In a kernel: the start and the end of this work-item's share."""
    size = -(-length // global_size())
    start = min(max(global_id() * size, 0), length)  # so that no index is checked for a sign
    return start, min(start + size, length)
