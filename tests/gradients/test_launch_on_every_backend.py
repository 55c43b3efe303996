"""A sample of the cases of `test_one_launch.py` on the other backends. With EVERY_TARGET=1, all."""

import os
from pathlib import Path

import pytest

FOLDERS = [str(Path(__file__).parent), str(Path(__file__).parents[1] / "support")]
SAMPLES = {
    "opencl": ("long_recurrence", "tiles", "stores_at_indices_from_data"),
    "cuda": ("while_over_memory", "collectives"),
    "rocm": ("tree_of_products",),
    "vulkan": ("gather_and_scatter", "shared_product"),
    "interpreter": ("in_place",),
}


@pytest.mark.parametrize("backend", SAMPLES)
def test_a_backend(backend, python, backend_environment):
    is_interpreted, is_whole = backend == "interpreter", bool(os.environ.get("EVERY_TARGET"))
    python(
        f"""
        sys.path[:0] = {FOLDERS!r}
        import test_one_launch as cases
        from launch_gradients import check
        on, chosen = {"host" if is_interpreted else backend!r}, {SAMPLES[backend]!r}
        for name, (kernel, shape, group) in cases.CASES.items():
            if name in chosen or {is_whole}:
                print(name, flush=True)
                check(kernel.over(shape, group=group, on=on), *cases.vectors())
        """,
        **({"OFFLOAD_INTERPRET": 1} if is_interpreted else backend_environment(backend)),
    )
