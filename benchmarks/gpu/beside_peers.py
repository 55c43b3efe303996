"""The workloads on a GPU, beside CuPy's raw kernels and numba-cuda, with results checked.

python benchmarks/gpu/beside_peers.py [--on FILTER] [--tools ...] [WORKLOAD ...]

The data stays on the device. A time is that of many launches and one wait, over their number.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent), str(HERE.parents[1] / "examples")]

import numpy as np  # noqa: E402

import offload as ol  # noqa: E402
import workloads  # noqa: E402
from contestants import with_offload  # noqa: E402

ROUNDS = 5
NAMES = [*(kernel.__name__ for kernel in with_offload.KERNELS), "launch"]


class Entry(NamedTuple):
    launch: Callable[[], object]
    wait: Callable[[], object]
    result: Callable[[], np.ndarray]


def placed(arguments, to_device):
    return [to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]


def cuda_grid(name, arguments):
    """The rows and columns of work-items; and CUDA's grid and block, which start with x."""
    shape = workloads.shape_of(name, arguments[0], arguments[1:])
    block = (16, 16) if shape[1:] else (256,)
    grid = tuple(-(-extent // size) for extent, size in zip(shape[::-1], block, strict=True))
    return (1, *shape)[-2:], grid, block


def in_offload(name, arguments, on):
    device = ol.device(on)
    queue, there = device.queue(), placed(arguments, device.array)
    launcher = with_offload.launcher(
        getattr(with_offload, name), "fast", there[0], there[1:], queue
    )
    return Entry(lambda: launcher(*there), queue.synchronize, there[0].numpy)


def in_cupy(name, arguments, _):
    import cupy

    source, (sizes, grid, block) = (HERE / "workloads.cu").read_text(), cuda_grid(name, arguments)
    kernel, arrays = (
        cupy.RawKernel(source, name, ("--use_fast_math",)),
        placed(arguments, cupy.array),
    )
    there = tuple(np.int32(a) if isinstance(a, int) else a for a in (*sizes, *arrays))
    return Entry(lambda: kernel(grid, block, there), cupy.cuda.Device().synchronize, arrays[0].get)


def in_numba(name, arguments, _):
    from numba import cuda

    from gpu import in_numba_cuda

    (_, grid, block), there = cuda_grid(name, arguments), placed(arguments, cuda.to_device)
    launcher = getattr(in_numba_cuda, name)[grid, block]
    return Entry(lambda: launcher(*there), cuda.synchronize, there[0].copy_to_host)


TOOLS = {"offload": in_offload, "CuPy": in_cupy, "numba-cuda": in_numba}


def tiny_triad():
    b, c = np.ones((2, 8), np.float32)
    inputs, is_right = (b, c, np.float32(3)), workloads.close_to(4)
    return workloads.Workload("a launch on 8 elements", (8, np.float32), inputs, is_right)


def measure(name, tools, on):
    is_launch = name == "launch"
    workload, count = (tiny_triad(), 2000) if is_launch else (workloads.ALL[name](1), 20)
    arguments = (np.zeros(*workload.output), *workload.inputs)
    entries = {tool: TOOLS[tool]("triad" if is_launch else name, arguments, on) for tool in tools}
    for tool, entry in entries.items():
        entry.launch()
        entry.wait()
        if not workload.is_right(entry.result()):
            raise SystemExit(f"{tool} gave a wrong result for {name}")
    best = dict.fromkeys(tools, float("inf"))
    for tool, entry in [*entries.items()] * ROUNDS:
        start = time.perf_counter()
        for _ in range(count):
            entry.launch()
        entry.wait()
        best[tool] = min(best[tool], (time.perf_counter() - start) / count)
    return workload.title, best


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(NAMES))
    parser.add_argument("--on", default="gpu", metavar="FILTER", help="where offload runs")
    parser.add_argument("--tools", nargs="*", choices=list(TOOLS)[1:], default=list(TOOLS)[1:])
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no workload is named {unknown.pop()}; choose from {', '.join(NAMES)}")
    tools = ["offload", *options.tools]
    print(f"{ol.device(options.on).name}\n\n| work | {' | '.join(tools)} | speed ratio |")
    print("|---" * (len(tools) + 2) + "|")
    for name in options.names or NAMES:
        title, times = measure(name, tools, options.on)
        cells = [f"{seconds * 1e6:.1f} µs" for seconds in times.values()]
        ours = times.pop("offload")
        ratio = f"{min(times.values()) / ours:.2f}" if times else ""
        print(f"| {title} | {' | '.join(cells)} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
