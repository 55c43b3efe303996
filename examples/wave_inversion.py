"""Full-waveform inversion: find the speed of sound from the waves that have passed through.

Only the simulation is written. `ol.value_and_grad` derives its adjoint.

python examples/wave_inversion.py [--on FILTER] [--plot OUT.png]
"""

from typing import Any

import numpy as np
import scipy.optimize

import offload as ol
from common import figure, parse_arguments

SIZE, STEPS, DT = 96, 200, 0.4
SOURCE, RECEIVERS = (SIZE // 2, 8), SIZE - 40
Field = np.ndarray[Any, Any]


def record(speed: Field) -> Field:
    """What a line of receivers hears of one pulse, at each step."""
    old, u, traces = np.zeros_like(speed), np.zeros_like(speed), np.zeros((STEPS, SIZE))
    for step in range(STEPS):
        phase = (0.25 * (step * DT - 12)) ** 2
        pulse = (1 - 2 * phase) * np.exp(-phase)
        for i in ol.prange(1, SIZE - 1):
            for j in range(1, SIZE - 1):
                bend = u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j]
                old[i, j] = 2 * u[i, j] - old[i, j] + (speed[i, j] * DT) ** 2 * bend
        old, u = u, old
        u[SOURCE] += pulse
        traces[step] = u[:, RECEIVERS]
    return traces


def misfit(speeds: Field, observed: Field) -> Any:
    return 0.5 * np.sum((record(speeds.reshape(SIZE, SIZE)) - observed) ** 2)


def main() -> None:
    options, start = parse_arguments(__doc__), np.ones(SIZE * SIZE)
    x, y = np.indices((SIZE, SIZE))
    truth = 1 + 0.15 * np.exp(-((x - SIZE / 2) ** 2 + (y - 30) ** 2) / 60)
    observed = ol.jit(record, on=options.on)(truth)
    both = ol.value_and_grad(ol.jit(misfit, on=options.on))
    before, gradient = both(start, observed)
    found = scipy.optimize.minimize(
        both,
        start,
        (observed,),
        jac=True,
        method="L-BFGS-B",
        bounds=scipy.optimize.Bounds(0.7, 1.4),
        options={"maxiter": 20},
    )
    print(f"misfit {before:.3f} -> {found.fun:.3f}, by {start.size} speeds")
    if options.plot:
        with figure(options.plot, columns=3) as axes:
            fields = {"true speed": truth - 1, "first descent": -gradient, "found": found.x - 1}
            for each, (title, field) in zip(axes, fields.items(), strict=True):
                reach = np.percentile(np.abs(field), 99.8)
                each.imshow(field.reshape(SIZE, SIZE).T, "RdBu_r", vmin=-reach, vmax=reach)
                each.axhline(RECEIVERS, color="k", linestyle=":")
                each.plot(*SOURCE, "k*")
                each.set(title=title, xticks=[], yticks=[], ylim=(RECEIVERS + 12, 0))


if __name__ == "__main__":
    main()
