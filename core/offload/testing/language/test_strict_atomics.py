"""In strict mode, atomic additions round as they would in some order, one at a time."""

import numpy as np
import pytest

import offload as ol


def one_by_one(start, terms):
    return np.add.accumulate(np.concatenate([[start], terms]).astype(terms.dtype))[-1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("step", [1, 2])
def test_a_cell_with_one_work_item_is_summed_in_its_order(dtype, step):
    @ol.kernel(math="strict")
    def add(totals, x):
        for j in range(len(x)):
            ol.atomic_add(totals, ol.global_id(), x[j])

    x, totals = np.random.default_rng(0).random(50, dtype), np.full(8 * step, 1000, dtype)[::step]
    add.over(8)(totals, x)
    assert (totals == one_by_one(1000, x)).all()


def test_equal_terms_are_not_added_to_each_other_first():
    """Each is lost in the rounding, whatever their order."""

    @ol.kernel(math="strict")
    def add(totals, term):
        near = ol.shared(1, ol.f32)
        if ol.local_id() == 0:
            near[0] = totals[1]
        ol.barrier()
        ol.atomic_add(totals, 0, term)
        ol.atomic_add(near, 0, term)
        ol.barrier()
        if ol.local_id() == 0:
            totals[1] = near[0]

    @ol.kernel(math="strict")
    def only_add(totals, term):
        ol.atomic_add(totals, 0, term)

    totals = np.full(2, 1 << 24, np.float32)
    add.over(64, group=64)(totals, np.float32(0.5))
    only_add.over(256)(totals, np.float32(0.5))
    assert (totals == 1 << 24).all()
