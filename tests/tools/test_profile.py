import itertools
import json
import time

import numpy as np
import pytest

import offload as ol


@ol.kernel
def scale(x, out):
    i = ol.global_id()
    out[i] = 2 * x[i]


@ol.kernel
def spin(x, rounds):
    v = x[ol.global_id()]
    for _ in range(rounds):
        v = np.cos(v)
    x[ol.global_id()] = v


def rows(profile):
    return {row["name"]: row for row in profile.as_dict()["kernels"]}


@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.parametrize("way", ["at once", "queued", "graph"])
def test_every_launch_counts_and_the_fast_path_stays_on(way, size, fast_path, monkeypatch):
    device = ol.device()
    queue, x, out = device.queue(), device.array(np.ones(2 * size)), device.zeros(size)
    launcher = scale.over(size, on=device if way == "at once" else queue)
    with queue.capture() as graph:
        scale.over(size, on=queue)(x, out)
    graph.launch()  # which starts the pool
    launch = graph.launch if way == "graph" else lambda: launcher(x, out)
    for _ in range(10):
        launch()
    general, run = [], ol.runtime.executable.Executable.run
    monkeypatch.setattr(ol.runtime.executable.Executable, "run", lambda *a: general.append(run(*a)))
    for _ in range(2):
        with ol.profile() as profile:
            for _ in range(50):
                launch()
        launch()
        queue.synchronize()
        (row,) = profile.as_dict()["kernels"]
        assert (row["name"], row["launches"], row["bytes"]) == ("scale", 50, 50 * 16 * size)
        assert 0 < row["seconds"] < profile.as_dict()["seconds"]
    assert len(general) <= 4


def test_the_time_is_split_among_kernels_compiling_and_python():
    queue, x = ol.device("host:serial").queue(), np.zeros(20_000)
    with ol.profile() as profile:
        spin.over(len(x), on=queue)(x, 1)
        queue.synchronize()
        time.sleep(0.1)
        start = queue.record()
        spin.over(len(x), on=queue)(x, 500)
        took = queue.record().seconds_since(start)
        with pytest.raises(ol.LaunchError, match="after its `with` block"):
            profile.as_dict()
    found, row = profile.as_dict(), rows(profile)["spin"]
    assert took / 2 < row["seconds"] == found["kernel_seconds"]
    assert 0 < row["compile_seconds"] <= found["compile_seconds"]
    assert found["python_seconds"] >= 0.1
    parts = ("kernel_seconds", "compile_seconds", "python_seconds")
    assert sum(map(found.get, parts)) == pytest.approx(found["seconds"], rel=0.05)


def test_lines_are_those_of_the_arguments_that_were_used():
    @ol.kernel
    def mixed(x, at, out, counts):
        i = ol.global_id()
        own = x[i]
        out[at[i]] = own
        counts[at[i] % 4] += 1

    def lines(x):
        with ol.profile() as profile:
            mixed.over(64)(x, np.arange(64), np.zeros(64), np.zeros(4, int))
        first, row = mixed.__wrapped__.__code__.co_firstlineno, rows(profile)["mixed"]
        assert "out[at[i]] = own" in str(profile)
        assert "<td" in profile._repr_html_()
        kinds = ("gathers", "scatters", "by_lane")
        return [[int(place.rpartition(":")[2]) - first for place in row[kind]] for kind in kinds]

    assert lines(np.ones(64)) == [[], [4], [5]]
    assert lines(np.ones((64, 8))[:, 0]) == [[3], [4], [5]]


def test_columns_that_neighbours_take_side_by_side_are_no_gathers():
    @ol.kernel
    def swap(q, w):
        first, second = q[:, ol.global_id()]
        w[:, ol.global_id()] = second, first

    with ol.profile() as profile:
        swap.over(64)(np.ones((2, 64)), np.ones((2, 64)))
    assert rows(profile)["swap"]["gathers"] == rows(profile)["swap"]["scatters"] == []


SCRIPT = """\
import sys
import numpy as np
import offload as ol

@ol.kernel
def clear(x):
    x[ol.global_id()] = 0

for _ in range(int(sys.argv[1])):
    clear.over(8)(np.ones(8))
print("done", *sys.argv[2:])
sys.exit(3)
"""


def test_the_command_runs_a_script_and_keeps_its_status(command, tmp_path):
    (tmp_path / "a.py").write_text(SCRIPT)
    result = command("-m", "offload", "profile", "--json", "a.py", 7, "--json", status=3)
    assert [(k["name"], k["launches"]) for k in json.loads(result.stdout)["kernels"]] == [
        ("clear", 7)
    ]
    assert result.stderr == "done --json\n"
    result = command("-m", "offload", "profile", "a.py", "x", status=1)
    assert "left to Python" in result.stdout
    assert result.stderr.splitlines()[1].endswith('a.py", line 9, in <module>')
    assert "no file b.py" in command("-m", "offload", "profile", "b.py", status=2).stderr


ON_A_DEVICE = """
    @ol.kernel
    def double(x):
        x[ol.global_id()] *= 2

    def work():
        queue, x = device.queue(), device.array(np.ones(1000))
        for _ in range(100):
            double.over(1000, on=queue)(x)
        with queue.capture() as graph:
            double.over(1000, on=queue)(x)
            x.fill(1, on=queue)
        graph.launch()
        double.over(10, on=device)(x.numpy()[:10])
"""


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_a_device_times_its_own_launches_and_copies(backend, on_backend, fast_path):
    script = f"""{ON_A_DEVICE}
    from offload.fastpath import library
    from offload.runtime.gpu_executable import DeviceExecutable
    library.load(open({str(fast_path)!r}, "rb").read())
    general, run = [], DeviceExecutable.run
    DeviceExecutable.run = lambda *args: general.append(run(*args))
    with ol.profile() as profile:
        work()
    (row,) = profile.as_dict()["kernels"]
    assert (row["launches"], row["bytes"]) == (102, 16 * 101_010) and row["seconds"] > 0
    assert len(general) < 10
    assert {{copy["name"]: copy["bytes"] for copy in profile.as_dict()["copies"]}} == {{
        "copy to the device": 8000, "copy to the host": 8000, "fill": 8000,
        "argument to the device": 80, "argument to the host": 80,
    }}
    """
    on_backend(backend, script)


@pytest.mark.parametrize("backend", ["host", "cuda"])
def test_the_trace_shows_when_queued_work_ran(backend, python, backend_environment, tmp_path):
    script = f"\n    import numpy as np\n    device = ol.device({backend!r}){ON_A_DEVICE}    work()"
    python(script, OFFLOAD_TRACE="out.json", **backend_environment(backend))
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    (lane,) = (e["tid"] for e in events if e["args"].get("name") == f"queue 1 on {backend}:0")
    ran = [e for e in events if e["tid"] == lane and e["ph"] == "X"]
    assert [e["name"] for e in ran] == ["double"] * 101 + ["fill"]
    asked = [e for e in events if e["name"] == "launch"]
    assert all(a["ts"] < r["ts"] + r["dur"] + 1e5 for a, r in zip(asked, ran, strict=False))
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1 for a, b in itertools.pairwise(ran))


def test_a_region_is_a_kernel():
    @ol.jit
    def total(x):
        found = 0.0
        for i in ol.prange(len(x)):
            found += x[i]
        return found

    x = np.ones(100_000)
    for _ in range(5):
        total(x)
    with ol.profile() as profile:
        assert [total(x) for _ in range(100)] == [len(x)] * 100
    assert [row["launches"] for name, row in rows(profile).items() if "total" in name] == [100]
