"""Monte Carlo: the mass of Z bosons that decay to two muons, as a blurry detector sees it.

python examples/decays.py [--on FILTER] [--plot OUT.png]

Random numbers depend on the seed and the event alone, so every device fills the same histogram.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import offload as ol
from common import figure, parse_arguments

EVENTS = 4_000_000
MASS, WIDTH = 91.19, 2.50
"""In GeV."""


class Histogram(NamedTuple):
    counts: Any
    low: float
    high: float

    def fill(self, value: Any) -> None:
        if self.low <= value < self.high:
            share = (value - self.low) / (self.high - self.low)
            ol.atomic_add(self.counts, min(int(share * len(self.counts)), len(self.counts) - 1), 1)


@ol.kernel(math="strict")
def decay(seed: int, resolution: float, true: Histogram, seen: Histogram) -> None:
    event = ol.global_id()
    mass = MASS + WIDTH / 2 * math.tan(math.pi * (ol.random_uniform(seed, event) - 0.5))
    first = mass / 2 * (1 + resolution * ol.random_normal(seed, event, 1))
    second = mass / 2 * (1 + resolution * ol.random_normal(seed, event, 2))
    true.fill(mass)
    seen.fill(math.copysign(2 * math.sqrt(first * second), mass))  # back to back, in the Z's frame


def main() -> None:
    options = parse_arguments(__doc__)
    true, seen = (Histogram(np.zeros(120, np.int32), 76, 106) for _ in range(2))
    decay.over(EVENTS, on=options.on)(2024, 0.03, true, seen)
    edges = np.linspace(true.low, true.high, len(true.counts) + 1)
    widths = [(h.counts > h.counts.max() / 2).sum() * (edges[1] - edges[0]) for h in (true, seen)]
    print(f"width at half height {widths[0]:.2f} GeV, seen as {widths[1]:.2f} GeV")
    if options.plot:
        with figure(options.plot) as axes:
            axes.stairs(true.counts, edges, label="true")
            axes.stairs(seen.counts, edges, label="seen")
            axes.set(xlabel="mass, GeV", ylabel="events")
            axes.legend()


if __name__ == "__main__":
    main()
