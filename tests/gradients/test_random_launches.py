import os

import pytest

from random_launches import check_seed


@pytest.mark.parametrize("seed", range(60) if os.environ.get("EVERY_TARGET") else (4,))
def test_a_random_kernel(seed):
    check_seed(seed)
