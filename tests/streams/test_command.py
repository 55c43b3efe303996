import json
import re

import pytest

import clue

RUN = ("-m", "offload", "run")
MODULE = """
import os, signal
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


def test_a_steady_run_allocates_nothing(on_backend):
    script = f"""
        sys.path.insert(0, os.path.dirname({clue.__file__!r}))
        import clue, gc
        def allocations():
            ol.streams.run(clue.Clusterer, clue.events(None) * 2, "cuda:0", streams=1)
            gc.collect()
            return driver.calls["cuMemAlloc"], driver.calls["cuMemHostAlloc"]
        assert min(allocations()) > 0 and allocations() == allocations()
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
