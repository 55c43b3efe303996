import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each

# Philox4x32-10's known answers, published with Random123 (Salmon et al., SC11).
KNOWN = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344",
        "a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]


def test_philox_gives_the_published_vectors():
    @ol.kernel
    def generate(counters, keys, out):
        i = ol.global_id()
        a, b, c, d = counters[i]
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = ol.philox((a, b, c, d), keys[i])

    counters, keys, expected = (
        np.array([[int(word, 16) for word in text.split()] for text in column] * 7, np.uint32)
        for column in zip(*KNOWN, strict=True)
    )
    generate.over(len(keys))(counters, keys, out := np.zeros_like(expected))
    assert (out == expected).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_kernel_draws_what_python_draws(dtype):
    def draw(i):
        return ol.random_uniform(-7, i, 2**40, dtype)

    assert each(draw, np.arange(-5, 30)).tolist() == [draw(i) for i in range(-5, 30)]


def test_the_distributions_have_their_moments(size):
    index, slack = np.arange(size(1_000_000, 2500)), size(1, 20)
    uniform = each(lambda i: ol.random_uniform(1, i), index)
    normal = each(lambda i: ol.random_normal(1, i, 1), index)
    assert 0 <= uniform.min() < uniform.max() < 1
    assert (uniform.mean(), uniform.var()) == pytest.approx((1 / 2, 1 / 12), abs=2e-3 * slack)
    assert [(normal**k).mean() for k in (1, 2, 4)] == pytest.approx([0, 1, 3], abs=0.04 * slack)
    assert abs(np.corrcoef(uniform, normal)[0, 1]) < 5e-3 * slack
