"""On Warp's CPU device. Each step has arrays of its own, as its tape requires, allocated once."""

import math

import warp as wp

from differentiable import problems as p

wp.config.log_level = wp.LOG_WARNING
wp.set_module_options({"fast_math": True, "optimization_level": 3})

F = wp.float64
Vector, Matrix = wp.array(dtype=F), wp.array2d(dtype=F)
DT, TICK, SOFTENING, ROOT = map(F, (p.DT, p.TICK, p.SOFTENING, math.sqrt(2 * math.pi)))
(SOURCE_I, SOURCE_J), DEPTH, CELLS = p.SOURCE, p.DEPTH, p.CELLS


@wp.func
def laplacian(u: Matrix, i: int, j: int):
    return u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - F(4) * u[i, j]


@wp.kernel
def advance(old: Matrix, u: Matrix, after: Matrix, c: Matrix, push: F):
    row, column = wp.tid()
    i, j = row + 1, column + 1
    speed, source = c[i, j] * DT, wp.where(i == SOURCE_I and j == SOURCE_J, push, F(0))
    after[i, j] = F(2) * u[i, j] - old[i, j] + speed * speed * laplacian(u, i, j) + source


@wp.kernel
def add_misfit(u: Matrix, observed: Matrix, n: int, total: Vector):
    i = wp.tid()
    gap = u[i, DEPTH] - observed[n, i]
    wp.atomic_add(total, 0, F(0.5) * gap * gap)


@wp.kernel
def react(u: Matrix, after: Matrix):
    i, j = wp.tid()
    here = u[i, j]
    if i == 0 or j == 0 or i == u.shape[0] - 1 or j == u.shape[1] - 1:
        after[i, j] = here
    else:
        after[i, j] = here + F(0.2) * laplacian(u, i, j) + F(0.1) * here * (F(1) - here)


@wp.kernel
def add_squares(u: Matrix, total: Vector):
    i, j = wp.tid()
    wp.atomic_add(total, 0, u[i, j] * u[i, j])


@wp.kernel
def attract(x: Matrix, v: Matrix, new_x: Matrix, new_v: Matrix):
    i = wp.tid()
    here, a = wp.vec3d(x[0, i], x[1, i], x[2, i]), wp.vec3d()
    for j in range(x.shape[1]):
        gap = wp.vec3d(x[0, j], x[1, j], x[2, j]) - here
        inverse = F(1) / wp.sqrt(wp.dot(gap, gap) + SOFTENING)
        a += gap * (inverse * inverse * inverse)
    for axis in range(3):
        speed = v[axis, i] + TICK * a[axis]
        new_v[axis, i] = speed
        new_x[axis, i] = here[axis] + TICK * speed


@wp.kernel
def add_likelihood(events: Vector, parameters: Vector, total: Vector):
    event = events[wp.tid()]
    share, mean, width, rate = parameters[0], parameters[1], parameters[2], parameters[3]
    z = (event - mean) / width
    peak = wp.exp(F(-0.5) * z * z) / (width * ROOT)
    wp.atomic_add(total, 0, -wp.log(share * peak + (F(1) - share) * rate * wp.exp(-rate * event)))


def _states(count, shape):
    return [wp.zeros(shape, F, "cpu", requires_grad=True) for _ in range(count)]


def _launch(kernel, shape, *args):
    wp.launch(kernel, shape, args, device="cpu")


def wave():
    u, observed = _states(p.WAVE_STEPS + 2, (CELLS, CELLS)), wp.array(p.OBSERVED, device="cpu")

    def run(c, total):
        for n, push in enumerate(p.WAVELET):
            _launch(advance, (CELLS - 2, CELLS - 2), *u[n : n + 3], c, F(push))
            _launch(add_misfit, CELLS, u[n + 2], observed, n, total)

    return run


def heat():
    states = _states(p.HEAT_STEPS, (p.PLATE, p.PLATE))

    def run(u, total):
        for after in states:
            _launch(react, u.shape, u, after)
            u = after
        _launch(add_squares, u.shape, u, total)

    return run


def bodies():
    places, speeds = _states(p.BODY_STEPS, (3, p.BODIES)), _states(p.BODY_STEPS + 1, (3, p.BODIES))

    def run(x, total):
        for n, after in enumerate(places):
            _launch(attract, p.BODIES, x, speeds[n], after, speeds[n + 1])
            x = after
        _launch(add_squares, x.shape, x, total)

    return run


def likelihood():
    events = wp.array(p.EVENTS, device="cpu")
    return lambda parameters, total: _launch(add_likelihood, len(events), events, parameters, total)


def value_and_grad(name):
    run = globals()[name]()

    def both(point):
        given, (total,) = wp.array(point, device="cpu", requires_grad=True), _states(1, 1)
        with wp.Tape() as tape:
            run(given, total)
        tape.backward(total)
        result = total.numpy()[0], given.grad.numpy().copy()
        tape.zero()
        return result

    return both
