"""Elementwise functions on the containers that apply ufuncs themselves."""

import awkward as ak
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import offload as ol


@ol.elementwise
def add(a, b):
    """pandas knows NumPy's ufuncs by their names."""
    return a + 2 * b


both = ol.elementwise(lambda a, b: (a - b, a > b))


@ol.elementwise("(n)->()")
def spread(row):
    return row[-1] - row[0]


DATA = np.arange(6.0).reshape(2, 3)


def test_pandas_aligns_and_keeps_its_index():
    a, b = pd.Series([1.0, 2], ["x", "y"]), pd.Series([10.0, 20], ["y", "x"])
    pd.testing.assert_series_equal(add(a, b), a + 2 * b)
    pd.testing.assert_series_equal(both(a, 1)[1], a > 1)
    pd.testing.assert_frame_equal(add(pd.DataFrame(DATA), 1), pd.DataFrame(DATA + 2))


def test_xarray_broadcasts_by_name():
    a, b = xr.DataArray(DATA, dims=("t", "x")), xr.DataArray([1, 2], dims="t")
    xr.testing.assert_identical(add(a, b), a + 2 * b)
    xr.testing.assert_identical(both(a, b)[0], a - b)
    lazy = xr.apply_ufunc(spread, a.chunk(t=1), input_core_dims=[["x"]], dask="parallelized")
    assert lazy.values.tolist() == [2, 2]


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_dask_stays_lazy(scheduler):
    a, scale = da.from_array(DATA, (1, 3)), ol.elementwise(lambda x: 3 * x)
    lazy = scale(a) if scheduler == "processes" else add(a, a)
    assert isinstance(lazy, da.Array)
    assert (lazy.compute(scheduler=scheduler, num_workers=1) == 3 * DATA).all()


def test_dask_takes_several_results_and_core_axes():
    a = da.from_array(DATA, (1, 3))
    assert (both(a, 2)[1].compute() == (DATA > 2)).all()
    assert spread(a).compute().tolist() == [2, 2]


def test_awkward_keeps_its_lists_and_gaps():
    a = ak.Array([[1.0, None], [], [3.0]])
    assert add(a, np.array([1, 2, 3])).tolist() == [[3, None], [], [9]]
    assert both(a, 2)[1].tolist() == [[False, None], [], [True]]
