import pickle
import types

import numpy as np
import pytest

import offload as ol


@ol.kernel
def saxpy(a, x, y):
    i = ol.global_id()
    y[i] += a * x[i]


@ol.kernel
def typed(n: ol.u8, scale: ol.f32, out: ol.Array1D[ol.f64], *, shift=0):
    out[0] = n * scale + shift


@pytest.mark.parametrize("on", [None, "serial", ["gpu:99", "host"]])
@pytest.mark.parametrize("count", [1, 15, 64, 1_000_003])
def test_exactly_the_shape_runs(count, on):
    y = np.zeros(count + 70, np.float32)
    saxpy.over(count, on=on)(2.0, np.ones_like(y), y)
    assert (y[:count] == 2).all()
    assert not y[count:].any()


def test_arrays_and_dlpack_objects_are_used_in_place():
    class Foreign:
        def __init__(self, data):
            self.data = data

        def __dlpack__(self, **options):
            return self.data.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.data.__dlpack_device__()

    y = np.zeros(4)
    saxpy.over(4)(3, ol.device().array(np.arange(8))[::2], Foreign(y))
    assert y.tolist() == [0, 6, 12, 18]


def test_annotations_convert_scalars():
    typed.over(1)(3, 0.1, out := np.zeros(1), shift=1)
    assert out[0] == np.float32(0.1) * 3 + 1


def test_a_repeated_launch_notices_every_change_of_argument():
    launch, x = saxpy.over(4), np.arange(8.0)
    changes = [(2, x), (2.0, x[::2]), (2.0, x.astype(np.int8)), (np.float32(0.1), x), (2**40, x)]
    for a, other in changes:
        for _ in range(60):
            launch(2.0, x, np.zeros(4))
        launch(a, other, y := np.zeros(4))
        assert y.tolist() == (a * other[:4]).tolist()
    with pytest.raises(ol.LaunchError, match="read-only"):
        launch(2.0, x, np.broadcast_to(y, 4))
    with pytest.raises(IndexError, match=r"shape \(3,\)"):
        launch(2.0, x, y[:3])


def test_frequent_changes_of_a_captured_value_warn():
    config = types.SimpleNamespace(step=0)

    @ol.kernel
    def read(out):
        out[0] = config.step

    def sweep():
        for config.step in range(7):
            read.over(1)(out := np.zeros(1))
            assert out[0] == config.step

    with pytest.warns(RuntimeWarning, match=r"'config\.step' in read keeps changing"):
        sweep()


X = np.zeros(4)


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda: saxpy(1, X, X), r"saxpy\.over\(shape\)"),
        (lambda: saxpy[1, 4], "counts work-items"),
        (lambda: saxpy.over(-1), "negative"),
        (lambda: (saxpy.over(4), saxpy.over(4.0)), "must be an int"),
        (lambda: saxpy.over((1, 1, 1, 1)), "one to three axes"),
        (lambda: saxpy.over((4, 4), group=2), "for each axis"),
        (lambda: saxpy.over(4, group=2048)(1, X, X), "allows 1024"),
        (lambda: saxpy.over(4, on=3), "on= takes"),
        (lambda: saxpy.over(4, on="alpha")(1, X, X), "does not run Python kernels"),
        (lambda: saxpy.over(4)(1, X), "missing a required argument: 'y'"),
        (lambda: saxpy.over(4)(1, [1.0], X), r"'x' of saxpy is a list.*np\.array"),
        (lambda: saxpy.over(4)(1 << 70, X, X), "does not fit 64"),
        (lambda: saxpy.over(4)(1, X.astype(object), X), "array of object"),
        (lambda: saxpy.over(4)(1, np.zeros([1] * 9), X), "9 axes"),
        (lambda: typed.over(1)(256, 1, X), "cannot hold 256"),
        (lambda: typed.over(1)(1.5, 1, X), "cannot hold 1.5"),
        (lambda: typed.over(1)(1, 1, X.astype("f4")), "must be a 1-D array of float64"),
    ],
)
def test_a_bad_launch_says_what_is_wrong(launch, message):
    with pytest.raises(ol.LaunchError, match=message):
        launch()


def test_unchecked_kernels_have_no_checks():
    unchecked = ol.kernel(saxpy.__wrapped__, checked=False)
    unchecked.over(4)(1, np.arange(4)[:3], y := np.zeros(4))  # the fourth is there, past the view
    assert y.tolist() == [0, 1, 2, 3]


def test_a_kernel_pickles_by_name():
    assert pickle.loads(pickle.dumps(saxpy)) is saxpy


def test_inspect_shows_each_stage():
    listing = saxpy.inspect(2.0, X, X)
    assert "global_id" in listing.ir
    assert "x double>" in listing.llvm
    assert "ret" in listing.assembly
    assert listing.llvm in listing


def test_a_breakpoint_stops_at_the_users_line(command, tmp_path):
    (tmp_path / "debug.py").write_text(
        "import offload as ol\n"
        "@ol.kernel\n"
        "def stop():\n"
        "    total = ol.group_sum(ol.local_id())\n"
        "    if ol.local_id() == 2:\n"
        "        breakpoint()\n"
        "        total += 1\n"
        "stop.over(4, group=4)()\n"
    )
    output = command("debug.py", stdin="p total * 7\nc\n", OFFLOAD_INTERPRET=1).stdout
    assert "debug.py(" in output
    assert "42" in output
    assert "OFFLOAD_INTERPRET=1" in command("debug.py", status=1).stderr
