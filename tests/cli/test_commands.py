import json

import pytest


@pytest.fixture
def offload(command, all_toys):
    return lambda *words, **options: command(
        "-m", "offload", *words, PYTHONPATH=all_toys, **options
    )


def test_plugins_are_listed_without_loading_any(offload):
    report = {p["name"]: p for p in json.loads(offload("plugins", "--json").stdout)}
    assert report["crash"]["state"] == report["host"]["state"] == "idle"
    assert report["future"]["state"] == "failed"
    assert report["host"]["aliases"] == ["serial", "tbb"]
    assert "toy_alpha 1.0" in offload("plugins").stdout


def test_devices_takes_a_filter(offload):
    report = json.loads(offload("devices", "alpha,host", "-alpha:0", "--json").stdout)
    assert [device["filter"] for device in report] == ["alpha:1", "host:0"]
    assert "Toy b1" in offload("devices", "beta").stdout


@pytest.mark.parametrize(
    ("filter", "status", "message"),
    [("ghost", 1, "no toy on the bus"), ("dud", 1, "firmware"), ("hots", 2, "did you mean")],
)
def test_the_status_tells_no_device_from_bad_input(offload, filter, status, message):
    assert message in offload("devices", filter, status=status).stderr


def test_clearing_the_cache_spares_other_files(offload, tmp_path):
    (tmp_path / "a.kernel").write_bytes(b"12345")
    (tmp_path / "notes.txt").write_text("mine")
    report = json.loads(offload("cache", "--json", OFFLOAD_CACHE=tmp_path).stdout)
    assert (report["entries"], report["bytes"]) == (1, 5)
    assert "0 entries" in offload("cache", "--clear", OFFLOAD_CACHE=tmp_path).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
