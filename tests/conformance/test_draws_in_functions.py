"""In order, draws are NumPy's and Python's own. In a prange each round has a stream."""

import random
import threading
import types

import numpy as np
import pytest

import offload as ol

WEIGHTS = np.array([0.1, 0.0, 0.6, 0.3])
shared = np.random.default_rng(0)


def state_of(generator):
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    return repr([np.asarray(part).tolist() for part in generator.get_state()])


def first_loop(function, *args):
    lines = function.inspect(*args).lines.values()
    return next(line for line in lines if line.text.lstrip().startswith(("for ", "while ")))


def reals(g, out):
    for row in out:
        row[:4] = g.random(), g.uniform(-1, 3), g.normal(1, 2), g.standard_normal()
        row[4:8] = g.exponential(2), g.lognormal(0, 0.5), g.laplace(1, 2), g.logistic()
        row[8:12] = g.rayleigh(2), g.weibull(1.5), g.standard_cauchy(), g.standard_t(5)
        for k in range(3):
            row[12 + k] = g.gamma(0.4 + 0.6 * k, 2)
            row[15 + k] = g.beta(0.5 + k, 0.7)


def counts(g, out):
    for row in out:
        for k in range(4):
            row[k] = g.poisson(0.5 * 9**k)
            row[4 + k] = g.binomial(7**k, 0.2 + 0.2 * k)
        row[8:12] = g.permutation(4)
        g.shuffle(row[8:12])
        row[12:15] = g.choice(4, 3, p=WEIGHTS)
        row[15:] = g.choice(WEIGHTS), g.random(2)[1], g.normal(size=(2, 2))[1, 0]


def of_generator(g, out):
    for row in out:
        row[:4] = (
            g.integers(9),
            g.integers(-5, 5, endpoint=True),
            g.integers(1 << 40),
            g.integers(1),
        )
        row[4:6] = g.random(dtype=np.float32), g.standard_normal(2, np.float32)[1]


def of_random_state(g, out):
    for row in out:
        row[:5] = g.randint(9), g.randint(-5, 1 << 40), g.rand(), g.randn(), g.randn(2, 1)[1, 0]
        row[5:7] = g.choice(6, 2, replace=False)


def of_python(g, out):
    for row in out:
        row[:4] = g.random(), g.uniform(1, 3), g.gauss(1, 2), g.normalvariate(1, 2)
        row[4:8] = g.expovariate(2), g.randint(1, 8), g.randrange(1 << 40), g.choice(WEIGHTS)
        g.shuffle(row[:8])


@pytest.mark.parametrize(
    ("function", "make"),
    [
        *(
            (f, make)
            for f in (reals, counts)
            for make in (np.random.default_rng, np.random.RandomState)
        ),
        (reals, lambda seed: np.random.Generator(np.random.SFC64(seed))),
        (of_generator, np.random.default_rng),
        (of_random_state, np.random.RandomState),
        (of_python, random.Random),
    ],
)
def test_a_loop_draws_what_python_does_and_leaves_the_same_state(function, make):
    ours, theirs, jitted = make(7), make(7), ol.jit(function)
    for rows in (301, 1, 2):  # a spare normal number goes out, and comes in
        got, wanted = np.zeros((2, rows, 18))
        jitted(ours, got)
        function(theirs, wanted)
        # NumPy's own build may fuse a multiply and an add.
        np.testing.assert_allclose(got, wanted, rtol=1e-13, atol=1e-15)
    assert ours.random() == theirs.random()
    assert first_loop(jitted, make(7), got).how == "in order"


def kick():
    return np.random.normal() + shared.random() + random.random()


def walk(steps):
    return 0.0 if steps == 0 else kick() + walk(steps - 1)


def seed_all():
    global shared
    shared = np.random.default_rng(3)
    np.random.seed(3)
    random.seed(3)


def test_helpers_draw_from_the_generators_around_them():
    def fill(out):
        for i in range(len(out)):
            out[i] = walk(2) - np.random.rand()
        return out, np.random.normal(), shared.random(), random.random()

    jitted = ol.jit(fill)
    for _ in range(2):  # the second time, `shared` is another object
        seed_all()
        got = jitted(np.zeros(99))
        seed_all()
        np.testing.assert_allclose(np.hstack(got), np.hstack(fill(np.zeros(99))), rtol=1e-13)
    assert "draws random numbers" in first_loop(jitted, np.zeros(99)).why


def test_one_generator_under_two_names_is_one_stream():
    def fill(model, other, out):
        for i in range(len(out)):
            out[i] = model.rng.normal() - 2 * other.normal() + model.rng.normal()
        return out

    ours, theirs = np.random.RandomState(1), np.random.RandomState(1)
    got = ol.jit(fill)(types.SimpleNamespace(rng=ours), ours, np.zeros(9))
    np.testing.assert_allclose(got, fill(types.SimpleNamespace(rng=theirs), theirs, np.zeros(9)))


def test_an_error_leaves_the_generator_where_python_does_and_unlocked():
    def fill(g, scales):
        for i in range(len(scales)):
            scales[i] = g.normal(0, scales[i])

    ours, theirs = np.random.RandomState(1), np.random.RandomState(1)
    for function, generator in ((ol.jit(fill), ours), (fill, theirs)):
        with pytest.raises(ValueError, match="< 0"):
            function(generator, np.array([1.0, 2, 3, -1, 5]))
    assert state_of(ours) == state_of(theirs)
    (other := threading.Thread(target=ours.random, daemon=True)).start()
    other.join(30)
    assert not other.is_alive()


def test_what_is_not_modelled_runs_in_python_but_not_in_a_prange():
    def plain(g, x):
        for i in range(len(x)):
            x[i] = x[i] + g.zipf(2.0)
        return x

    def parallel(g, x):
        for i in ol.prange(len(x)):
            x[i] = g.zipf(2.0)

    got = ol.jit(plain)(np.random.default_rng(1), np.zeros(9))
    np.testing.assert_array_equal(got, plain(np.random.default_rng(1), np.zeros(9)))
    with pytest.raises(ol.CompileError, match=r"Generator\.zipf\(\) is not drawn"):
        ol.jit(parallel)(np.random.default_rng(1), np.zeros(9))


@ol.jit
def rounds(g, draw, out):
    for i in ol.prange(len(out)):
        out[i] = draw(g, i & 1)
    return out


def sum_of_two(g, _):
    return g.random() + g.random()


@pytest.mark.parametrize(
    "draw",
    [
        sum_of_two,
        lambda g, odd: g.normal(1, 2) if odd else g.integers(3, 9),
        lambda g, odd: g.poisson(3 + 97 * odd),
        lambda g, odd: g.binomial(10 + 990 * odd, 0.7),
        lambda g, odd: g.gamma(0.5 + 2 * odd),
    ],
    ids=["uniform", "normal and integers", "poisson", "binomial", "gamma"],
)
def test_the_rounds_of_a_prange_are_independent_and_rightly_distributed(draw):
    out, count = rounds(np.random.default_rng(5), draw, np.zeros(40_000)), 20_000
    other = np.random.default_rng(6)
    for odd in (0, 1):
        got, wanted = np.sort(out[odd::2]), np.sort([draw(other, odd) for _ in range(count)])
        ranks = [np.searchsorted(sample, wanted) / count for sample in (got, wanted)]
        assert abs(ranks[0] - ranks[1]).max() < 0.022  # Kolmogorov and Smirnov's, for 1 in 10,000
    assert abs(np.corrcoef(out[::2], out[1::2])[0, 1]) < 0.03


def test_a_round_depends_only_on_the_seed_and_its_index():
    generator = np.random.default_rng(5)
    first, second = (rounds(generator, sum_of_two, np.zeros(40_000)) for _ in range(2))
    few = rounds(np.random.default_rng(5), sum_of_two, np.zeros(7))
    np.testing.assert_array_equal(few, first[:7])
    assert not np.isin(first, second).any()
    assert first_loop(rounds, generator, sum_of_two, first).how == "parallel"


def test_a_device_repeats_the_hosts_streams(on_backend):
    script = """
        def draw(out):
            np.random.seed(4)
            for i in ol.prange(len(out)):
                out[i] = np.random.random() + np.random.randint(9) + np.random.normal()
            return out

        there, here = (ol.jit(draw, on=on)(np.zeros(999)) for on in (device, "host"))
        np.testing.assert_allclose(there, here, rtol=0, atol=1e-13)
        assert len(set(here)) == 999
    """
    on_backend("opencl", script)


def test_a_prange_has_its_streams_in_a_short_outer_loop_and_when_it_runs_in_order():
    @ol.jit
    def nested(out):
        for step in range(2):
            for i in ol.prange(out.shape[1]):
                out[step, i] = np.random.random()
        return out

    @ol.jit
    def listed(n):
        found = []
        for _ in ol.prange(n):
            found.append(np.random.random())
        return found

    np.random.seed(2)
    wanted = nested(np.zeros((2, 3)))
    np.random.seed(2)
    assert [listed(3), listed(3)] == wanted.tolist()


def test_a_round_may_seed_its_own_stream():
    @ol.jit
    def seeded(out):
        for i in ol.prange(len(out)):
            np.random.seed(i % 2)
            out[i] = np.random.random()
        return out

    out = seeded(np.zeros(4))
    assert out[0] == out[2] != out[1] == out[3]
