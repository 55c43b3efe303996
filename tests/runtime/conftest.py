import pytest

import offload as ol


@pytest.fixture(params=["host", "alpha"])
def device(request):
    """The host, and a toy with asynchronous streams and memory that the host cannot reach."""
    return ol.device(request.param)
