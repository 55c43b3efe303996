"""What the tape keeps of a launch, whatever the form of its arguments."""

import dataclasses

import numpy as np
import pytest

import offload as ol
from offload_compiler.gradients.kernels import LaunchDerivative
from slopes import check

X = np.linspace(0.3, 1.2, 8)
SCALE = 2.0


@ol.kernel
def blend(a, b, out, weight=0.5):
    i = ol.global_id()
    out[i] = weight * a[i] * b[i] + out[i] * out[i]


@ol.kernel
def relay(x, first, second, out):
    i = ol.global_id()
    first[i] = x[i] * x[i]
    out[i] = second[i] * x[i]


@ol.kernel
def turn(x, z, out):
    i = ol.global_id()
    out[i] = (x[i] * z * z).imag


@ol.kernel
def take_tickets(x, count, places):
    if x[i := ol.global_id()] > 0.5:
        places[ol.atomic_add(count, 0, 1)] = i


@dataclasses.dataclass(frozen=True)
class Line:
    slope: float
    points: np.ndarray


@ol.kernel
def along(line, pair):
    i = ol.global_id()
    pair[1][i] = line.slope * line.points[i] * pair[0]


@ol.kernel
def scaled(x, out):
    i = ol.global_id()
    out[i] = SCALE * x[i] * x[i]


@ol.kernel
def reset(out):
    out[ol.global_id()] = 0.5


def overwritten_with_constants(x):
    whole, part = x * x, x * x
    reset.over(8)(whole)
    reset.over(3)(part)
    return np.sum(whole * part * x)


def aliases_come_and_go(x):
    y, out = np.cos(x), np.zeros(8)
    for a, b in [(x, x), (x, y), (y, y), (out, x), (x, y)]:
        blend.over(8)(a, b, out, 0.3)
    return np.sum(out)


def argument_written(x):
    for _ in range(3):
        blend.over(8)(x, X, x, x[0] * 0.1)
    return np.sum(x)


def written_through_another_name(x):
    scratch, out = np.zeros(8), np.zeros(8)
    relay.over(8)(x, scratch, scratch, out)
    return np.sum(out)


def keywords_and_defaults(x):
    out = np.zeros(8)
    blend.over(8)(x, out=out, b=x)
    blend.over(8)(weight=x[1], out=out, b=x, a=X)
    return np.sum(out)


def complex_number(x):
    out = np.zeros(8)
    turn.over(8)(x, complex(x[0], x[1] * x[2]), out)
    return np.sum(out * out)


def records(x):
    out = np.zeros(8)
    along.over(8)(Line(x[0], x), (x[3], out))
    return np.sum(out * out)


def on_a_queue(x):
    queue, out = ol.device("host").queue(), np.zeros(8)
    for _ in range(3):
        blend.over(8, on=queue)(x, x, out)
    queue.synchronize()
    return np.sum(out)


def broadcast(x):
    out = np.zeros(8)
    blend.over(8)(np.broadcast_to(x[2:3], 8), x, out, 0.5)
    return np.sum(out)


@pytest.mark.parametrize("steps_in_a_segment", [None, 1])
@pytest.mark.parametrize(
    "function",
    [
        *(aliases_come_and_go, argument_written, written_through_another_name),
        overwritten_with_constants,
        *(keywords_and_defaults, complex_number, records, on_a_queue, broadcast),
    ],
)
def test_derivatives(function, steps_in_a_segment, many_segments):
    if steps_in_a_segment:
        many_segments(steps_in_a_segment)
    check(function, X, second_order=function in (argument_written, complex_number))


def test_a_launch_that_may_end_otherwise_is_not_replayed(many_segments, monkeypatch):
    def f(x):
        y, places = np.sin(x) * 1.0, np.zeros(8, np.int64)
        take_tickets.over(8)(y, np.zeros(1, np.int64), places)
        return np.sum(y[places] ** 3)

    many_segments(1)
    monkeypatch.setattr(LaunchDerivative, "run", lambda *args: pytest.fail("it was replayed"))
    check(f, X, second_order=False)


def test_a_global_that_changes_is_taken_as_it_was(many_segments, monkeypatch):
    def f(x):
        for scale in (2.0, 3.0):
            globals()["SCALE"] = scale
            scaled.over(8)(x, out := np.zeros(8))
            x = out
        return np.sum(x)

    monkeypatch.setitem(globals(), "SCALE", 2.0)
    many_segments(1)
    pull = ol.vjp(f, X)[1]
    globals()["SCALE"] = 7.0
    np.testing.assert_allclose(pull(1.0)[0], 48 * X**3)


def test_arrays_on_a_queue_of_a_device(device):
    def f(x):
        queue, out = device.queue(), device.zeros(8)
        for _ in range(2):
            blend.over(8, on=queue)(x, x, out, x[0].item())
        return ol.sum(out)

    expected = ol.grad(lambda x: np.sum((y := x[0] * x * x) + y * y))(X)
    np.testing.assert_allclose(ol.grad(f)(device.array(X)).numpy(), expected)


def test_derivative_goes_through_a_program_under_jit():
    @ol.jit
    def f(t):
        y = X * t
        for i in ol.prange(8):
            y[i] = y[i] ** 3
        return np.sum(y)

    assert ol.derivative(f)(2.0) == pytest.approx(12 * np.sum(X**3))


def test_queued_steps_and_memory_that_the_host_can_view(on_backend):
    script = """
        from offload_compiler.gradients import segments

        @ol.kernel
        def square(u, new):
            i = ol.global_id()
            new[i] = u[i] * u[i]

        def f(x, memory):
            queue, u, new = device.queue(), x, device.zeros(8, memory=memory)
            for _ in range(3):
                square.over(8, on=queue)(u, new)
                u, new = new, u
            if memory != "device":
                np.asarray(u)[:4] *= np.asarray(u)[4:]
            return ol.sum(u)

        x = np.linspace(0.8, 1.1, 8)
        for replays in (False, True):
            if replays:
                segments.LEAST_KEPT, segments.Log.review = -1, segments.Log.begin_segment
            for memory in ("device", "managed", "pinned"):
                other = 0 if memory == "device" else np.r_[x[4:] ** 8 - 1, x[:4] ** 8]
                gradient = ol.grad(f)(device.array(x, memory=memory), memory)
                assert gradient.device is device
                np.testing.assert_allclose(gradient.numpy(), 8 * x**7 * (1 + other))
    """
    on_backend("cuda", script)
