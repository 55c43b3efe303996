"""The sizes and the data, and the point at which each gradient is taken."""

import numpy as np

_random = np.random.default_rng(0)

# The misfit of a seismic wave at a line of receivers, by the speed of sound in each cell.
CELLS, WAVE_STEPS, DT = 96, 200, 0.4
SOURCE, DEPTH = (CELLS // 2, 8), CELLS - 40
_phase = (0.25 * (np.arange(WAVE_STEPS) * DT - 12)) ** 2
WAVELET = (1 - 2 * _phase) * np.exp(-_phase)
OBSERVED = 0.01 * _random.standard_normal((WAVE_STEPS, CELLS))

# The energy left after reaction and diffusion, by the first state.
PLATE, HEAT_STEPS = 384, 16

# The spread of bodies that attract each other, by where they start.
BODIES, BODY_STEPS, SOFTENING, TICK = 768, 4, 0.05, 1e-3

# The likelihood of a peak over a falling background, by its four parameters.
EVENTS = np.concatenate([_random.normal(3, 0.4, 200_000), _random.exponential(2, 800_000)])

POINTS = {
    "wave": 1 + 0.1 * _random.random((CELLS, CELLS)),
    "heat": _random.random((PLATE, PLATE)),
    "bodies": _random.standard_normal((3, BODIES)),
    "likelihood": np.array([0.25, 2.9, 0.5, 0.45]),
}
