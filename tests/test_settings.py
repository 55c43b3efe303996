import json

import pytest

import offload as ol
from offload.settings import read_settings


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.delenv("OFFLOAD_THREADS")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return tmp_path / "offload.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_as_people_save_it(config, encoding):
    config.write_bytes('version = 1\r\nThreads = 5 # café\r\ndevice = "serial"'.encode(encoding))
    assert (read_settings().threads, read_settings().device) == (5, "serial")


def test_the_environment_beats_the_file(config, monkeypatch):
    config.write_text("threads = 5")
    monkeypatch.setenv("OFFLOAD_THREADS", "7")
    assert read_settings().threads == 7


def test_an_argument_beats_the_environment(with_toys):
    with_toys("ol.init(['alpha']); assert states()['alpha'] == 'ready'", OFFLOAD_PLATFORMS="beta")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("thread = 2", "did you mean 'threads'"),
        ("threads = -1", "give a whole number"),
        ("threads = ", "not valid TOML"),
        ("trace = 'out.txt'", "ends in .json"),
        ("arena_size = 'much'", "such as 8G"),
        ("version = 2", "format version 2"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(config, text, message):
    config.write_text(text)
    with pytest.raises(ol.OffloadError, match=rf"offload\.toml.*{message}"):
        read_settings()


TRACED = """
    import numpy as np

    @ol.kernel
    def clear(x):
        x[ol.global_id()] = 0

    for _ in range(60):
        clear.over(3)(np.ones(3))
    ol.device().queue().synchronize()
"""


def test_trace_logs_every_call(python):
    lines = python(TRACED, OFFLOAD_TRACE=1, noisy=True).stderr.splitlines()
    assert sum(line.startswith("offload: launch(clear.over((3,))") for line in lines) == 60
    assert any("import_plugin('offload_host')" in line for line in lines)


def test_trace_writes_a_timeline(python, tmp_path):
    python(TRACED, OFFLOAD_TRACE="out.json")
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    assert {"launch", "initialise_platform", "Queue.synchronize"} <= {e["name"] for e in events}
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
