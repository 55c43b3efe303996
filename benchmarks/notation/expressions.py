"""Expressions on rows of 300 numbers, each beside the same source in Numba."""

import numpy as np

from applications.bodies import Application
from applications.contests import of_one_source


def newtons_roots(i, x, w, out):
    y = x[i] + 1
    y = 0.5 * (y + x[i] / y)
    y = 0.5 * (y + x[i] / y)
    out[i] = 0.5 * (y + x[i] / y)


def softmax(i, x, w, out):
    weights = np.exp(x[i] - x[i].max())
    out[i] = weights / weights.sum()


def after_a_cut(i, x, w, out):
    row = x[i]
    out[i, 0] = row[row > 0.3].mean() + np.sum((row - w[0]) ** 2)


def two_layers(i, x, w, out):
    out[i] = np.tanh(w @ np.tanh(w @ x[i]))


def ranks(i, x, w, out):
    out[i] = np.argsort(x[i], kind="mergesort")


def rows(rng, count=500, length=300):
    weights = rng.random((length, length)) / length
    return (count,), (rng.random((count, length)), weights, np.zeros((count, length)))


def contests():
    bodies = {
        "three of Newton's steps on a row": newtons_roots,
        "a softmax": softmax,
        "a mean after a cut, and a distance": after_a_cut,
        "two layers of `tanh(w @ x)`": two_layers,
        "a stable `argsort`": ranks,
    }
    for title, body in bodies.items():
        yield of_one_source(Application(f"{title}, over the same source in Numba", body, rows))
