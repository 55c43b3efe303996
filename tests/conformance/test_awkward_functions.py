"""`ol.jit` notices state that is shared in ways that its syntax does not show."""

from pathlib import Path

import pytest

import awkward_functions


@pytest.mark.parametrize("case", awkward_functions.ON_HOST, ids=lambda case: case.__name__)
def test_on_the_host(case):
    awkward_functions.check(case)


def test_on_a_device(on_backend):
    script = f"""
        sys.path.append({str(Path(awkward_functions.__file__).parent)!r})
        import awkward_functions

        for case in awkward_functions.ON_DEVICES:
            awkward_functions.check(case, device)
    """
    on_backend("opencl", script)
