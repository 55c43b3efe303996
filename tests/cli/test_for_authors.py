"""`offload new-plugin` and `offload doctor`."""

import json

import pytest

from backends import SUITE

OFFLOAD = ("-m", "offload")


def test_a_new_plugin_installs_is_chosen_by_its_claim_and_conforms(command, python, tmp_path):
    command(*OFFLOAD, "new-plugin", "Zeta-One")
    install = ("install", "--no-deps", "--no-build-isolation", "--target", "site")
    command("-m", "pip", *install, "./offload-zeta-one")
    site = {"PYTHONPATH": tmp_path / "site"}
    assert "[3. 3. 3. 3. 3.]" in command("offload-zeta-one/example.py", **site).stdout
    script = """
        assert states()["zeta-one"] == "idle"
        assert ol.load("offload-zeta-one/example.zeta-one").device.platform.name == "zeta-one"
        assert {name for name, state in states().items() if state != "idle"} == {"zeta-one"}
        assert "cannot run" in fails(ol.ImageError, lambda: ol.load(b"zeta-one-image 1 a\\nk(pointer) = 7"))
    """
    python(script, **site)
    result = command(*SUITE, "offload.testing.runtime", "--offload-device=zeta-one", **site)
    assert " passed" in result.stdout
    assert "runs no Python kernels" in command(*OFFLOAD, "doctor", **site).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cuda"], "already know"),
        (["gpu"], "already know"),
        (["../up"], "cannot name"),
        (["acme", "-o", "."], "not empty"),
        (["acme", "-o", "mine.txt"], "cannot write"),
    ],
)
def test_a_new_plugin_overwrites_nothing(words, message, command, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    assert message in command(*OFFLOAD, "new-plugin", *words, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_doctor_gives_versions_origins_and_tests(command, backend_environment, tmp_path):
    (tmp_path / "my.toml").write_text('device = "host"')
    variables = backend_environment("cuda") | {"OFFLOAD_CONFIG": "my.toml"}
    report = json.loads(command(*OFFLOAD, "doctor", "--json", **variables).stdout)
    assert {"Python", "offload", "llvmlite", "cuda-bindings"} <= report["versions"].keys()
    origins = [report["settings"][key]["origin"] for key in ("device", "threads", "trace")]
    assert origins == ["'device' in my.toml", "OFFLOAD_THREADS", "default"]
    tests = {d["filter"]: d["test"] for plugin in report["plugins"] for d in plugin["devices"]}
    assert tests == dict.fromkeys(("cuda:0", "cuda:1", "host:0"), "passed")


def test_the_doctor_outlives_broken_backends_and_settings(command, all_toys, backend_environment):
    assert "firmware is old" in command(*OFFLOAD, "doctor", status=1, PYTHONPATH=all_toys).stdout
    assert "whole number" in command(*OFFLOAD, "doctor", status=1, OFFLOAD_THREADS="x").stdout
    wrong = backend_environment("cuda") | {"STANDIN_FAULT": "offset", "OFFLOAD_PLATFORMS": "cuda"}
    assert "PROBLEM" in command(*OFFLOAD, "doctor", status=1, **wrong).stdout


def test_a_misspelt_command_gets_a_suggestion(command):
    assert "did you mean 'doctor'" in command(*OFFLOAD, "docter", status=2).stderr
