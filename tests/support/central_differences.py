"""The gradient of an untouched function, by differences of the fourth order."""

import numpy as np


def by_differences(function, x, step=1e-4):
    """Each call gets an array of its own, since the function may change it."""
    gradient = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        for steps, weight in ((1, 8), (-1, -8), (2, -1), (-2, 1)):
            moved = x.astype(float)
            moved[index] += steps * step
            gradient[index] += weight * float(function(moved)) / (12 * step)
    return gradient
