"""The benchmarks of `offload survey`: `python -m offload_tools.timings FILTER SCALE NAME ...`.

It prints a line of JSON for each. Their data stays on the device, and every result is checked.
"""

import functools
import json
import math
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import offload as ol

_TILE = 16
_SECONDS = 0.2
"""Of one round, unless one call takes longer."""
_ROUNDS = 3


class Benchmark(NamedTuple):
    ours: Callable[..., Any]
    """Takes a queue, an array that it may use for its result, and the inputs."""
    theirs: Callable[..., Any]
    """Takes NumPy or CuPy, and the inputs."""
    shape: tuple[int, ...]
    inputs: int = 1
    dtype: Any = np.float32


@ol.kernel
def _triad(out: Any, x: Any, y: Any) -> None:
    i = ol.global_id()
    out[i] = x[i] + 3 * y[i]


@ol.kernel
def _stencil(out: Any, x: Any) -> None:
    i, j = ol.global_id(0) + 1, ol.global_id(1) + 1
    out[i - 1, j - 1] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]


@ol.kernel(math="fast")
def _functions(out: Any, x: Any) -> None:
    i = ol.global_id()
    out[i] = math.exp(-x[i]) * math.sin(x[i]) + math.log(x[i] + 2) / math.sqrt(x[i] + 3)


@ol.kernel
def _matmul(out: Any, a: Any, b: Any) -> None:
    row, column, y, x = ol.global_id(0), ol.global_id(1), ol.local_id(0), ol.local_id(1)
    left, right = ol.shared((_TILE, _TILE), ol.f32), ol.shared((_TILE, _TILE), ol.f32)
    total = ol.f32(0)
    for start in range(0, a.shape[1], _TILE):
        left[y, x], right[y, x] = a[row, start + x], b[start + y, column]
        ol.barrier()
        for k in range(_TILE):
            total += left[y, k] * right[k, x]
        ol.barrier()
    out[row, column] = total


def _launching(kernel: Any, margin: int = 0, group: Any = None) -> Callable[..., Any]:
    @functools.cache
    def prepared(queue: ol.Queue, out: ol.Array) -> tuple[Any, ol.Array]:
        inner = out[(slice(margin, None),) * out.ndim]
        return kernel.over(inner.shape, group=group, on=queue), inner

    def launch(queue: ol.Queue, out: ol.Array, *inputs: ol.Array) -> ol.Array:
        launcher, inner = prepared(queue, out)
        launcher(inner, *inputs)
        return inner

    return launch


def _calling(function: Any) -> Callable[..., Any]:
    return lambda queue, _, x: function(x, on=queue)


def _copy_columns(queue: ol.Queue, out: ol.Array, x: ol.Array) -> ol.Array:
    out[:, ::2].copy_from(x[:, 1::2], on=queue)
    return out[:, ::2]


_LINE, _PLANE = (1 << 24,), (1 << 12,) * 2
BENCHMARKS = {
    "sum": Benchmark(_calling(ol.sum), lambda xp, x: xp.sum(x).item(), _LINE),
    "scan": Benchmark(_calling(ol.cumsum), lambda xp, x: xp.cumsum(x), _LINE, dtype=np.int64),
    "sort": Benchmark(_calling(ol.sort), lambda xp, x: xp.sort(x), _LINE),
    "argsort": Benchmark(
        _calling(ol.argsort), lambda xp, x: xp.argsort(x, kind="stable"), _LINE, dtype=np.int32
    ),
    "triad": Benchmark(_launching(_triad), lambda xp, x, y: x + 3 * y, _LINE, 2),
    "stencil": Benchmark(
        _launching(_stencil, margin=2),
        lambda xp, x: x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:],
        _PLANE,
    ),
    "functions": Benchmark(
        _launching(_functions),
        lambda xp, x: xp.exp(-x) * xp.sin(x) + xp.log(x + 2) / xp.sqrt(x + 3),
        _LINE,
    ),
    "matmul": Benchmark(
        _launching(_matmul, group=(_TILE, _TILE)), lambda xp, a, b: a @ b, (2048, 2048), 2
    ),
    "strided copy": Benchmark(_copy_columns, lambda xp, x: x[:, 1::2].copy(), _PLANE),
    "launch": Benchmark(_launching(_triad), lambda xp, x, y: xp.add(x, 3 * y), (32,), 2),
}


def _best_seconds(call: Callable[[], object], wait: Callable[[], object]) -> float:
    count, times = 1, list[float]()
    while len(times) < _ROUNDS:
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        if (seconds := time.perf_counter() - start) < _SECONDS / 2 and not times:
            count *= 2
        else:
            times.append(seconds / count)
    return min(times)


def _cupy_on(device: ol.Device) -> Any:
    try:
        import cupy
    except ImportError:
        return None
    if device.platform.name != ("rocm" if cupy.cuda.runtime.is_hip else "cuda"):
        return None
    cupy.cuda.Device(device.platform.devices().index(device)).use()
    return cupy


def measure(benchmark: Benchmark, device: ol.Device, scale: int, row: dict[str, Any]) -> None:
    """`scale` divides the number of elements."""
    ours, theirs, shape, count, dtype = benchmark
    shape = tuple(max(n // round(scale ** (1 / len(shape))), 2 * _TILE) for n in shape)
    given = np.random.default_rng(0).random((count, *shape)) * (
        1 if dtype is np.float32 else 1 << 30
    )
    given, queue = given.astype(dtype), device.queue()
    run = functools.partial(ours, queue, device.empty(shape, dtype), *map(device.array, given))
    row["shape"], result, expected = shape, np.asarray(run()), theirs(np, *given)
    is_exact = result.dtype.kind != "f"
    row["is_right"] = bool(
        np.array_equal(result, expected) if is_exact else np.allclose(result, expected, 1e-3, 0)
    )
    row["seconds"] = _best_seconds(run, queue.synchronize)
    if cupy := _cupy_on(device):
        run = functools.partial(theirs, cupy, *map(cupy.asarray, given))
        run()
        row["cupy_seconds"] = _best_seconds(run, cupy.cuda.Device().synchronize)


if __name__ == "__main__":
    for name in sys.argv[3:]:
        found: dict[str, Any] = {"name": name}
        try:
            measure(BENCHMARKS[name], ol.device(sys.argv[1]), int(sys.argv[2]), found)
        except Exception as error:
            found["error"] = f"{type(error).__name__}: {error}"
        print(json.dumps(found), flush=True)
