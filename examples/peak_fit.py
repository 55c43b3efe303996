"""An unbinned likelihood fit of a peak on a falling background, with exact gradients.

python examples/peak_fit.py [--on FILTER] [--plot OUT.png]

Only the model is written here. Its gradient and its Hessian are derived, for Newton's method and
for the errors.
"""

import math
from typing import Any

import numpy as np

import offload as ol
from common import figure, parse_arguments

EVENTS = 200_000
LOW, HIGH = 100.0, 160.0
NAMES = ("share", "mean", "width", "decay")
TRUE, GUESS = (0.1, 125.0, 2.0, 30.0), (0.15, 124.0, 2.5, 25.0)


def density(mass: float, parameters: Any) -> float:
    share, mean, width, decay = parameters
    scale = width * math.sqrt(2)
    area = scale * (math.erf((HIGH - mean) / scale) - math.erf((LOW - mean) / scale))
    peak = 2 / math.sqrt(math.pi) * math.exp(-(((mass - mean) / scale) ** 2)) / area
    background = math.exp((LOW - mass) / decay) / (-decay * math.expm1((LOW - HIGH) / decay))
    return float(share * peak + (1 - share) * background)


def surprise(mass: float, parameters: Any) -> float:
    return -math.log(density(mass, parameters))


gradient = ol.derivative(surprise, wrt=1)
hessian = ol.derivative(gradient, wrt=1)


@ol.elementwise("(),(4)->(4),(4,4)")
def slopes(mass: float, p: Any) -> Any:
    parameters = p[0], p[1], p[2], p[3]
    return gradient(mass, parameters), hessian(mass, parameters)


def simulate() -> Any:
    (share, mean, width, decay), random = TRUE, np.random.default_rng(2024)
    background = LOW - decay * np.log1p(random.random(EVENTS) * math.expm1((LOW - HIGH) / decay))
    return np.where(random.random(EVENTS) < share, random.normal(mean, width, EVENTS), background)


def fit(masses: ol.Array) -> tuple[Any, Any]:
    """The parameters and their errors."""
    parameters = np.array(GUESS)
    for _ in range(30):
        first, second = (ol.sum(each, axis=0).numpy() for each in slopes(masses, parameters))
        step = np.linalg.solve(second, first)
        if abs(step @ first) < 1e-6:
            return parameters, np.sqrt(np.diag(np.linalg.inv(second)))
        parameters -= step / max(1, 4 * abs(step / parameters).max())  # by a quarter at most
    raise SystemExit(f"the fit did not converge; it reached {parameters}")


def main() -> None:
    options = parse_arguments(__doc__)
    masses = ol.device(options.on).array(simulate())
    parameters, errors = fit(masses)
    for name, value, error, true in zip(NAMES, parameters, errors, TRUE, strict=True):
        print(f"{name:6}{value:9.4f} +- {error:.4f}, made with {true}")
    if options.plot:
        counts, edges = (each.numpy() for each in ol.histogram(masses, 120, (LOW, HIGH)))
        expected = [density(mass, parameters) * EVENTS * (edges[1] - edges[0]) for mass in edges]
        with figure(options.plot) as axes:
            axes.stairs(counts, edges, label="events")
            axes.plot(edges, expected, label="fit")
            axes.set(xlabel="mass, GeV", ylabel="events")
            axes.legend()


if __name__ == "__main__":
    main()
