"""Time steps as a graph: heat spreads over a plate, and the data stays on the device.

python examples/heat.py [--on FILTER] [--plot OUT.png]
"""

import numpy as np

import offload as ol
from common import figure, parse_arguments

SIZE, STEPS, STEPS_PER_GRAPH = 256, 2000, 100


@ol.kernel
def diffuse(old: ol.Array2D[ol.f32], new: ol.Array2D[ol.f32], rate: float) -> None:
    """The plate wraps around. As in Python, index -1 is the last."""
    i, j = ol.global_id(0), ol.global_id(1)
    rows, columns = old.shape
    around = old[i - 1, j] + old[(i + 1) % rows, j] + old[i, j - 1] + old[i, (j + 1) % columns]
    new[i, j] = old[i, j] + rate * (around - 4 * old[i, j])


def main() -> None:
    options, plate = parse_arguments(__doc__), np.zeros((SIZE, SIZE), np.float32)
    plate[40:90, 30:200], plate[150:230, 170:220] = 100, 160
    device = ol.device(options.on)
    queue, old, new = device.queue(), device.array(plate), device.empty(plate.shape, np.float32)
    step = diffuse.over(plate.shape, on=queue)
    with queue.capture() as steps:  # records them, and runs none
        for _ in range(STEPS_PER_GRAPH // 2):
            step(old, new, 0.1)
            step(new, old, 0.1)
    for _ in range(STEPS // STEPS_PER_GRAPH):
        steps.launch()  # returns at once
    print(f"heat kept {ol.sum(old) / plate.sum():.4f}, hottest {ol.max(old):.1f}")  # these wait
    if options.plot:
        with figure(options.plot) as axes:
            axes.imshow(old.numpy(), cmap="inferno")


if __name__ == "__main__":
    main()
