import pytest

import differential
from offload_compiler.interpreter import numbers


@pytest.fixture
def session():
    """None is held, since the comparison starts one for each side."""


@pytest.mark.parametrize("seed", range(120))
def test_each_vector_width_agrees_with_cpython(seed):
    differential.check(seed, 3 + seed % 8, differential.NATIVE_WIDTHS)


@pytest.mark.parametrize("seed", range(200, 230))
def test_scalar_code_and_odd_widths_agree_with_cpython(seed):
    differential.check(seed, 5, differential.ODD_WIDTHS)


def test_the_comparison_notices_a_wrong_operator(monkeypatch):
    right = numbers.binary
    monkeypatch.setattr(
        numbers, "binary", lambda name, a, b: right("add" if name == "xor" else name, a, b)
    )

    def compare():
        for seed in range(120):
            differential.check(seed, 3 + seed % 8, differential.NATIVE_WIDTHS[:1])

    with pytest.raises(AssertionError, match="expected"):
        compare()
