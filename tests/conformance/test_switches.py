"""Random kernels with each optimisation switched off."""

import pytest

import differential
from ir_cases import PASSES

OPTIMISATIONS = [name for name, each in PASSES.items() if not each.is_required]


@pytest.fixture
def session():
    """None is held, since the comparison starts its own."""


@pytest.mark.parametrize(("number", "name"), list(enumerate([*OPTIMISATIONS, "all"])))
def test_switching_off_an_optimisation_changes_no_result(number, name, monkeypatch):
    monkeypatch.setenv("OFFLOAD_DISABLE_PASSES", name)
    for seed in range(300 + 2 * number, 302 + 2 * number):
        differential.check(seed, 5, differential.NATIVE_WIDTHS[1:2])
