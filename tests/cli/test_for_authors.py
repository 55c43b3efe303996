"""`offload new-plugin` and `offload doctor`."""

import inspect
import json
import re
import typing

import pytest

import toy_plugins
from backends import SUITE
from offload import backend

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


def test_a_new_plugin_compiles_python_kernels_through_the_contract_alone(command, tmp_path):
    command(*OFFLOAD, "new-plugin", "eta", "--kernels")
    sources = "".join(path.read_text() for path in tmp_path.glob("offload-eta/offload_eta/*.py"))
    assert set(re.findall(r"(?m)^ *(?:from|import) (offload[\w.]*)", sources)) == {
        "offload.backend",
        "offload.backend.target",
        "offload.errors",
    }
    install = ("install", "--no-deps", "--no-build-isolation", "--target", "site")
    command("-m", "pip", *install, "./offload-eta")
    site = {"PYTHONPATH": tmp_path / "site"}
    assert re.findall(r"\[.*\]", command("offload-eta/example.py", **site).stdout) == [
        "[140.]",
        "[280.]",
    ]
    parts = [
        f"offload.testing.language.test_{p}"
        for p in ("cooperation", "launches", "messages", "values")
    ]
    result = command(*SUITE, *parts, "--offload-device=eta", "--offload-small", **site)
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 50
    (tmp_path / "k.py").write_text(
        "import offload as ol\n@ol.kernel\ndef k(x: ol.Array1D[ol.f32]): x[0] = 1"
    )
    assert re.search(
        r"k +eta1 +yes", command(*OFFLOAD, "report", "k.py", "-t", "eta1", **site).stdout
    )
    bad_option = ("build", "k.py", "-t", "eta1", "-o", "k.fat", "--option", "eta:fast=1")
    assert "takes no options" in command(*OFFLOAD, *bad_option, status=2, **site).stderr


def test_the_contract_for_compiling_is_fully_typed():
    classes = (backend.LlvmTarget, backend.LlvmDialect, backend.LlvmModule, backend.Target)
    methods = [
        m
        for c in (backend.LlvmTarget, backend.Target)
        for m in vars(c).values()
        if inspect.isfunction(m)
    ]
    assert "Any" not in str([typing.get_type_hints(each) for each in (*classes, *methods)])


def test_a_package_adds_a_command(command, tmp_path):
    files = {
        "greet.py": '"""Say hello. At length."""\n'
        "def add_arguments(parser): parser.add_argument('whom')\n"
        "def run(arguments): print('hello', arguments.whom, arguments.json); return 1",
        "crashes.py": "1 / 0",
        "bare.py": "",
    }
    points = (
        "[offload.commands.v1]\ngreet = greet\ncrashes = crashes\nbare = bare\nplugins = crashes"
    )
    site = {"PYTHONPATH": toy_plugins.install({"extras": (files, points)}, tmp_path)}
    assert (
        command(*OFFLOAD, "greet", "you", "--json", status=1, **site).stdout == "hello you True\n"
    )
    assert re.search(r"greet +say hello\n", command(*OFFLOAD, "--help", **site).stdout)
    assert "ZeroDivisionError" in command(*OFFLOAD, "crashes", status=1, **site).stderr
    assert "needs the functions" in command(*OFFLOAD, "bare", status=1, **site).stderr
    assert "host" in command(*OFFLOAD, "plugins", **site).stdout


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
