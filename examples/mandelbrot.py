"""A first kernel: a work-item for each pixel, each with a loop of its own length.

python examples/mandelbrot.py [--on FILTER] [--plot OUT.png]
"""

import time

import numpy as np

import offload as ol
from common import figure, parse_arguments

ROUNDS = 256


@ol.kernel
def escape_times(counts: ol.Array2D[ol.i32], left: ol.f32, bottom: ol.f32, step: ol.f32) -> None:
    row, column = ol.global_id(0), ol.global_id(1)
    real, imaginary = left + column * step, bottom + row * step
    x, y, count = real, imaginary, 0
    while count < ROUNDS and x * x + y * y <= 4:
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        count += 1
    counts[row, column] = count


def main() -> None:
    options, counts, step = parse_arguments(__doc__), np.empty((800, 1000), np.int32), 0.003
    launch = escape_times.over(counts.shape, on=options.on)
    launch(counts, -2.2, -1.2, step)  # compiles
    start = time.perf_counter()
    launch(counts, -2.2, -1.2, step)
    elapsed, area = time.perf_counter() - start, np.sum(counts == ROUNDS) * step**2
    print(f"area {area:.3f}, in {elapsed * 1e3:.1f} ms")
    if options.plot:
        with figure(options.plot) as axes:
            axes.imshow(
                np.log1p(counts), cmap="magma", origin="lower", extent=(-2.2, 0.8, -1.2, 1.2)
            )


if __name__ == "__main__":
    main()
