"""These need an NVIDIA GPU, with PyTorch, CuPy and JAX built for it."""

import pytest

import offload as ol


@pytest.fixture
def device():
    return ol.device("cuda")
