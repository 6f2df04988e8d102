import numpy as np
import pytest
from library_support import assert_keyed_apart, assert_refused, weight_of

from cachecore import memoize

xr = pytest.importorskip("xarray")


def array(data=(1.0, 2.0), x=(10, 20), dim="x", **more):
    return xr.DataArray(np.array(data), {dim: list(x)}, [dim], **more)


def test_they_are_keyed_by_content():
    def make():
        arrays = [array(), array((1.0, 3.0)), array(x=(10, 30)), array(dim="y"), array(name="a")]
        arrays += [
            array(attrs={"unit": "m"}),
            array().assign_coords(run=1),
            array().drop_indexes("x"),
        ]
        arrays.append(array().expand_dims(y=[1]).stack(z=["x", "y"]))
        sets = [xr.Dataset({"v": one}) for one in arrays[:3]]
        sets += [sets[0].assign_attrs(a=1), sets[0].set_coords("v")]
        trees = [xr.DataTree.from_dict({"/run": one}) for one in sets[:2]]
        return [*arrays, *sets, *trees, array().variable]

    assert_keyed_apart(make)


def test_one_that_is_computed_on_demand_is_refused():
    pytest.importorskip("dask.array")
    assert_refused(array().chunk(), "computed on demand")


@pytest.mark.parametrize("copy", [None, True])
def test_each_caller_gets_a_copy(copy):
    cached = memoize(copy=copy)(lambda: xr.Dataset({"v": array(attrs={"notes": []})}))
    for _ in range(2):
        result = cached()
        result["v"].values[:] = 0
        result["v"].attrs["notes"].append(1)
        result["w"] = result["v"]
    assert cached().identical(cached.__wrapped__()) and cached.stats().misses == 1


def test_they_weigh_what_their_data_and_coordinates_do():
    labelled = xr.DataArray(np.zeros(10**5), {"label": ("x", np.arange(10**5))}, ["x"])
    assert 1.6e6 < weight_of(labelled) < 1.7e6
    # An index may have its own copy of the coordinate.
    assert 1.6e6 < weight_of(array(np.zeros(10**5), np.arange(10**5))) < 2.5e6
