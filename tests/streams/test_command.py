import json
import re

import numpy as np
import pytest

import clue

RUN = ("-m", "offload", "run")
MODULE = """
import os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
class Work:
    def __init__(self, queue): self.count = 0
    def end(self): return self.count
    def process(self, event):
        self.count += 1
        if event == "stop": os.kill(os.getpid(), signal.SIGINT)
        return 1 // (event != "raise")
def events(data): return data.split(",") if data else []
def validate(event, result): return event != "wrong"
"""


@pytest.fixture
def run(command, tmp_path):
    (tmp_path / "work.py").write_text(MODULE)
    return lambda *words, **options: command(*RUN, "work.py", "--serial", *words, **options)


def test_pixeltracks_line_validates_on_both_stand_ins(command, backend_environment):
    cuda, rocm = map(backend_environment, ("cuda", "rocm"))
    both = {key: f"{cuda[key]}:{rocm[key]}" for key in ("LD_LIBRARY_PATH", "STANDIN_FOLDER")}
    line = "--numberOfStreams 16 --numberOfThreads 8 --serial 0.2 --cuda 0.5 --hip 0.3 --validation"
    output = command(*RUN, clue.__file__, "--maxEvents", 60, *line.split(), **rocm | both).stdout
    assert (
        "Processing 60 events, with 16 concurrent events (3 on serial, 8 on cuda, 5 on hip) and 8 threads."
        in output
    )
    assert "passed: 60 of 60" in output
    assert re.search(
        r"Processed 60 events in \S+ seconds, throughput \S+ events/s, CPU usage per thread: \S+%",
        output,
    )


def test_clue_validates_on_the_host_and_opencl_together(command, backend_environment):
    words = "--max-events 90 --serial --tbb --opencl 1 --number-of-streams 3 --policy round-robin --validation --json"
    report = json.loads(
        command(*RUN, clue.__file__, *words.split(), **backend_environment("opencl")).stdout
    )
    assert report["events_by_backend"] == {"serial": 30, "tbb": 30, "opencl": 30}
    assert report["validated"] == sum(end["events"] for end in report["ends"]) == 90


def test_a_steady_run_reuses_its_memory(on_backend):
    """A run that gets further ahead of the device holds a few more blocks at once."""
    script = f"""
        sys.path.insert(0, os.path.dirname({clue.__file__!r}))
        import clue, gc
        def allocations():
            ol.streams.run(clue.Clusterer, clue.events(None) * 2, "cuda:0", streams=1)
            gc.collect()
            return driver.calls["cuMemAlloc"], driver.calls["cuMemHostAlloc"]
        first, _, third = allocations(), allocations(), allocations()
        assert all(0 < later < 2 * at_first for at_first, later in zip(first, third))
    """
    on_backend("cuda", script)


def test_only_the_named_backends_are_loaded(run):
    log = run("--data", "a", OFFLOAD_TRACE=1).stderr
    assert re.findall(r"import_plugin\('(\w+)'", log) == ["offload_host"]


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ("--data a,b --maxEvents 5 --warmupEvents 2 --validation", 0, "5 of 5"),
        ("--data a,b --runForMinutes 0.001", 0, "for about 0.001 minutes"),
        ("--data a,wrong --validation", 1, "FAILED: 1 of 2"),
        ("--validation", 1, "FAILED: 0 of 0"),
        ("--empty --maxEvents 9 --validation", 1, "FAILED: 0 of 9"),
        ("--data a,raise,b", 1, "event 1 on serial raised ZeroDivisionError"),
        ("--data a,raise,b --keep-going", 1, "Processed 3 events"),
        ("--maxEvents 5", 2, "no events"),
        ("--data a --tbb -1", 2, "weight"),
        ("--data a --opencl", 1, "opencl"),
        ("--data a --tbb 0.01 --numberOfStreams 2", 0, "tbb gets none"),
        ("--data a,b,c --maxEvents 300 --workers 2 --validation", 0, "300 of 300"),
    ],
)
def test_what_it_says(words, status, text, run):
    result = run(*words.split(), status=status)
    assert text in result.stdout + result.stderr


def test_ctrl_c_drains_and_reports(run):
    words = (
        "--data",
        "a," * 50 + "stop," + "a," * 50_000,
        "--maxEvents",
        10**9,
        "--numberOfThreads",
        2,
    )
    report = json.loads(run(*words, "--json", status=130).stdout)
    assert report["interrupted"]
    assert 50 < report["events"] == sum(report["ends"])


def test_the_timeline_has_a_lane_for_each_stream(run, tmp_path):
    run("--data", "a,b,c,d", "--numberOfStreams", 2, OFFLOAD_TRACE="t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [e["args"]["name"] for e in events if e["ph"] == "M"] == [
        "stream 0 on serial",
        "stream 1 on serial",
    ]
    assert sum(e["name"].startswith("event ") for e in events) == 4


JOB = """
import numpy as np
class Histogrammer:
    def __init__(self, queue, gain): self.gain, self.counts = gain, np.zeros(1200)
    def process(self, event): self.counts += self.gain
    def end(self): return {"counts": self.counts, "file": {np.int64(7): np.float32(0.5)}}
def prepare_device(device): return 2
def events(data):
    yield from range(3)
    if data: raise OSError("the disk is gone")
"""
MERGE = "def merge_ends(a, b): return a | {'counts': a['counts'] + b['counts']}"


@pytest.fixture
def job(command, tmp_path):
    def run(source, *words, **options):
        (tmp_path / "job.py").write_text(source)
        return command(*RUN, "job.py", "--serial", *words, **options)

    return run


def test_results_are_whole_and_lack_the_warm_up(job, tmp_path):
    printed = job(JOB, "--json", "--warmupEvents", 2, "-o", "out.json").stdout
    expected = [{"counts": [6] * 1200, "file": {"7": 0.5}}]
    assert (
        json.loads(printed)["ends"] == json.loads((tmp_path / "out.json").read_text()) == expected
    )


@pytest.mark.parametrize(("words", "status"), [((), 0), (("--data", "breaks"), 2)])
def test_the_merged_result_is_saved_even_if_the_input_breaks(words, status, job, tmp_path):
    job(JOB + MERGE, "--numberOfStreams", 3, "-o", "out.npz", *words, status=status)
    with np.load(tmp_path / "out.npz") as saved:
        assert {k: v.tolist() for k, v in saved.items()} == {"counts": [6] * 1200, "file/7": 0.5}


def test_results_that_the_format_cannot_hold_are_not_lost(job, tmp_path):
    source = JOB.replace("np.float32(0.5)", "slice(5)")
    said = job(source, "-o", "out.npz", status=2, TMPDIR=tmp_path).stderr
    (rescued,) = tmp_path.glob("offload-*.pickle")
    assert "no slice" in said
    assert rescued.name in said
    assert np.load(rescued, allow_pickle=True)[0]["counts"].tolist() == [6] * 1200


@pytest.mark.parametrize("name", ["out.txt", "missing/out.json"])
def test_a_bad_output_is_refused_before_the_run(name, job):
    assert not job(JOB, "-o", name, status=2).stdout
