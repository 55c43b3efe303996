"""A built kernel is judged as its source is, with no compiler."""

import numpy as np
import pytest

import offload as ol


@ol.kernel
def spread(out: ol.Array1D[ol.i32], width: ol.i64):
    out[ol.global_id(0) * width + ol.global_id(1)] += 1


@ol.kernel
def shift(source: ol.Array1D[ol.f32], target: ol.Array1D[ol.f32], by: ol.i64):
    target[ol.global_id()] = 1
    target[ol.global_id()] += source[ol.global_id() + by]


@pytest.fixture(scope="module")
def image():
    return ol.build([spread, shift], "host")


def test_it_loses_no_update_and_refuses_a_race(image, python, tmp_path):
    (tmp_path / "kernels.fat").write_bytes(image)
    python("""
        import numpy as np
        program = ol.load("kernels.fat")
        for width in (16, 3, 0) * 3:
            program["spread"].over((4, 16))(out := np.zeros(64, np.int32), width)
            assert out.sum() == 64
            x = np.zeros(16, np.float32)
            program["shift"].over(8)(x, x, 8)
            text = fails(ol.LaunchError, lambda: program["shift"].over(8)(x, x, 7))
            assert "\\ntest_fat_images.py:17: work-item 0 reads source[7]" in text, text
        assert not imported("llvmlite", "offload_compiler")
    """)


def test_copies_of_strided_arrays_keep_their_overlap(image):
    launch, x = ol.load(image)["shift"].over(4), np.full(16, 5, np.float32)
    launch(x[:8:2], x[:8:2], 0)
    launch(x[8::2], x[9::2], 0)
    assert x.tolist() == [2, 5] * 4 + [5, 6] * 4
    with pytest.raises(ol.LaunchError, match="would no longer overlap"):
        launch(x[::2], x[:8:2], 0)
