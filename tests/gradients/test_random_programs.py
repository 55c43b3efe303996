"""A seeded sample of `random_gradients.py`. `tests/partners` has those that JAX judges."""

import pytest

import random_gradients


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_has_the_gradient_that_differences_show(seed):
    assert random_gradients.check(seed)


def test_so_has_one_on_a_device(device):
    assert random_gradients.check(20, on=device)
