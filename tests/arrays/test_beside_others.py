"""Arrays among other devices, libraries and tools, and at sizes where the host uses kernels."""

import json

import numpy as np
import pytest

import offload as ol
from offload.runtime.elements import FEW


def test_scipy_computes_on_the_device(on_backend):
    script = """
        from scipy.special import logsumexp
        from offload_compiler.algorithms.arrays import dispatch

        dispatch.call_on_host = None
        given = np.arange(6.0).reshape(2, 3) * 400
        found = logsumexp(device.array(given), axis=1)
        assert found.device is device and np.allclose(found.numpy(), logsumexp(given, axis=1))
    """
    on_backend("opencl", script, SCIPY_ARRAY_API="1")


def test_the_standards_namespace(device):
    x = device.array([2.0, 1.0, 2.0])
    xp = x.__array_namespace__(api_version="2023.12")
    assert xp.argsort(x, descending=True).tolist() == [0, 2, 1]
    assert xp.eye(3, 2, k=-1, device=device).tolist() == np.eye(3, 2, -1).tolist()
    assert xp.linalg.solve(xp.eye(3, device=device), x).device is device
    assert xp.asarray(x) is x
    with pytest.raises(ValueError, match="needs a copy"):
        xp.asarray(x, dtype=xp.float32, copy=False)
    with pytest.raises(ValueError, match="versions"):
        x.__array_namespace__(api_version="1999.12")


def test_a_step_of_the_solver_moves_nothing_over_the_bus(on_backend, request):
    script = f"""
        sys.path.insert(0, {str(request.config.rootpath / "examples")!r})
        import euler

        start = euler.quadrants(8), 1 / 8, 1 / 8
        solver = euler.Solver(*start, "cuda")
        solver.graph.launch(), solver.queue.synchronize()
        driver.traffic.clear(), driver.calls.clear()
        solver.graph.launch(), solver.queue.synchronize()
        assert not driver.traffic, driver.traffic
        launches = [(name, count) for name, count in driver.calls.items() if "Launch" in name]
        assert len(launches) == 1 and "Graph" in launches[0][0] and launches[0][1] == 1, launches
        q = solver.q.numpy()
        assert solver.t > 0 and np.allclose(q[0], q[0].T) and (q[0] != q[0].round(4)).any()
    """
    on_backend("cuda", script)


def test_the_trace_shows_the_copies_of_a_function_with_no_kernel(on_backend, tmp_path):
    on_backend("opencl", "np.median(device.zeros(3))", OFFLOAD_TRACE=tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    (call,) = (event for event in events if event["name"] == "call_on_host")
    within = {e["name"] for e in events if call["ts"] < e["ts"] < call["ts"] + call["dur"]}
    assert call["args"]["call"].startswith("(median, <Array float64 (3,) on opencl:0>")
    assert {"Array.numpy", "Device.array"} <= within


def test_copies_views_and_small_work_on_the_host_import_no_compiler(on_backend):
    script = """
        a, small = device.zeros((4, 3)), ol.device("host").array([1.0, 2.0, 3.0])
        a[1], a[2], a[3] = 5, small * 2 + np.sin(small).sum() * 0, np.ones(3)
        assert a.copy().reshape(-1).T[6].item() == 2 and np.shape(a) == (4, 3) and "5." in str(a)
        assert not imported("offload_compiler", "llvmlite")
    """
    on_backend("opencl", script)


def test_large_arrays_on_the_host_take_kernels_and_agree():
    given = np.random.default_rng(0).random((FEW // 64 + 1, 64))
    a = ol.device("host").array(given)
    with ol.profile() as profile:
        a *= 2
        chosen = np.where(a.T > 1, a.T, 0)
        a[:, ::2] = a[0, ::2]
    assert all(name in str(profile) for name in ("multiply", "where"))
    given *= 2
    assert np.isclose(float(chosen.sum()), given[given > 1].sum())
    given[:, ::2] = given[0, ::2]
    assert (a[a > 1].numpy() == given[given > 1]).all()


def test_a_device_with_no_kernels_computes_on_the_host():
    a = ol.device("alpha").array([1, 2, 3])
    a[a > 1] += 10
    assert ((a * a).device, a.tolist()) == (a.device, [1, 12, 13])


def test_the_hosts_arrays_join_a_devices_but_two_devices_are_refused(device):
    near = ol.device("host:serial").array([1.0, 2.0])
    assert (near + device.array([1.0, 1.0]) + np.ones(2) + [1, 1]).tolist() == [4, 5]
    with pytest.raises(ol.LaunchError, match="different devices"):
        ol.device("alpha").zeros(2) + ol.device("alpha:1").zeros(2)


def test_numpys_array_is_updated_in_place_by_an_array(device):
    before = total = np.ones(2)
    total += device.array([1.0, 2.0])
    assert total is before
    assert total.tolist() == [2, 3]


@pytest.mark.parametrize(
    "view_of",
    [
        lambda m: np.broadcast_to(m[0], (3, 2)),
        lambda m: np.broadcast_to(m[0], (3, 2))[1],
        lambda m: np.broadcast_to(m, m.shape).T,
        lambda m: m.diagonal()[::-1],
        np.diag,
    ],
)
def test_broadcasts_and_diagonals_are_read_only(device, view_of):
    view = view_of(whole := device.zeros((2, 2)))
    for write in (
        lambda: view.__iadd__(1),
        lambda: view.__setitem__([0], 1),
        lambda: view.__setitem__(0, 1),
        lambda: view.fill(1),
        lambda: view.copy_from(np.ones(view.shape)),
        lambda: np.put(view, 0, 1),
    ):
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert not whole.numpy().any()
    whole[...] = 2
    assert (view.numpy() == 2).all()


def test_an_array_is_a_key_by_identity_and_an_element_is_none(device):
    a = device.zeros(2)
    assert {a: 1, a.copy(): 2}[a] == 1
    with pytest.raises(TypeError, match="item"):
        assert a[0] in {0, 1}


def test_an_element_rounds_and_repeats_as_numpys_scalar_does(device):
    a = device.array([2.675, 1.0])
    assert round(a[0], 2) == round(np.float64(2.675), 2) != round(2.675, 2)
    count = (a > 0).sum()
    assert ([0] * count, count * (1,)) == ([0, 0], (1, 1))
    assert ([1, 2] * a[1]).tolist() == [1, 2]


def test_bytes_are_never_in_another_order_than_was_asked_for(device):
    a = device.array(given := np.arange(6.0).reshape(2, 3))
    assert a.T.tobytes("K") == given.T.tobytes("K")
    for convert in (a.view, a.astype):
        with pytest.raises(ol.LaunchError, match="byte order"):
            convert(np.dtype(float).newbyteorder())


def test_records_and_times(device):
    given = np.array([(1, [2.0, 3.0]), (4, [5.0, 6.0])], [("n", "i1"), ("v", "f8", 2)])
    records = device.array(given)
    records["v"][:, 1] = 0
    records[[1]] = records[:1]
    assert records["v"].tolist() == [[2, 0]] * 2
    assert (records == records[0]).tolist() == [True, True]
    days = device.array(np.array(["2020-01-01", "2020-01-03"], "M8[D]"))
    assert (days - days[0]).max().item().days == 2


def test_an_operand_that_would_lose_its_meaning_is_refused(device):
    with pytest.raises(ol.LaunchError, match="lose its mask"):
        np.add(device.zeros(2), np.ma.array([1, 2], mask=[0, 1]))


def test_printing_reads_only_the_edges_and_nothing_in_a_capture(device):
    given = np.arange(60_000).reshape(300, 200)
    a = device.array(given)
    assert str(a) == str(given)
    assert repr(a[0, :2]) == f"Array([0, 1], dtype=int64, device={device.info['filter']!r})"
    with device.queue().capture():
        assert repr(a).startswith("<Array int64 (300, 200)")


def test_out_takes_a_reductions_result(device):
    a, sums, total = device.array(np.ones((2, 3))), device.empty(3), np.empty(())
    assert ol.sum(a, axis=0, out=sums) is sums
    assert (sums.tolist(), ol.sum(a, out=total).item()) == ([2, 2, 2], 6)
    with pytest.raises(ol.LaunchError, match=r"gives int64 \(\), and out= is float64 \(3,\)"):
        ol.argmax(a, out=sums)


def test_an_update_of_an_array_with_no_axes_is_refused_in_a_kernel():
    @ol.kernel
    def lose(total):
        total += 1

    with pytest.raises(ol.CompileError, match=r"total\[\(\)\] \+="):
        lose.over(1)(ol.device("host").zeros(()))


@ol.kernel
def set_to(x: ol.Array1D[ol.f32], value: ol.f32):
    x[ol.global_id()] = value


def test_the_fast_path_and_a_built_kernel_take_an_array_as_a_scalar(fast_path, tmp_path):
    host = ol.device("host")
    x, values = host.zeros(2, "f4"), host.array(np.arange(6.0))
    (tmp_path / "built.fat").write_bytes(ol.build([set_to], "host"))
    for kernel in (ol.load(tmp_path / "built.fat")["set_to"], set_to):
        launch = kernel.over(2)
        for value in values:
            launch(x, value + 1)
            assert x[1] == value + 1
    assert launch._route.plan is not None
    with (queue := host.queue()).capture():
        ol.load(tmp_path / "built.fat")["set_to"].over(2, on=queue)(x, values[0])
        with pytest.raises(ol.LaunchError, match="built kernel's scalars"):
            values += 1
