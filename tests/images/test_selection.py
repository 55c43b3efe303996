import json

import pytest

from sample_images import FOLDER

VENDORS = '"offload_cuda", "offload_rocm", "offload_opencl", "cuda", "pyopencl", "llvmlite"'
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
HIDE_PLUGINS = """
import offload.discovery.registry as registry
everything = registry.discover()
registry.discover = lambda: [manifest for manifest in everything if manifest.name == "host"]
"""


@pytest.mark.parametrize(("name", "on"), [("host_x86_64.so", None), ("multi.offload", "host")])
def test_a_host_image_imports_no_other_plugin(python, name, on):
    python(f"""
        assert ol.load({str(FOLDER / name)!r}, on={on!r}).device.platform.name == "host"
        assert imported({VENDORS}) == []
    """)


@pytest.mark.parametrize(
    ("name", "plugin"),
    [("sm_80.ptx", "cuda"), ("embed_cuda_2tu.so", "cuda"), ("bundle_ccob_v3.hipfb", "rocm")],
)
def test_a_gpu_image_imports_its_light_module_alone(python, name, plugin):
    script = f"""
        message = fails(ol.NoDeviceError, lambda: ol.load({str(FOLDER / name)!r}))
        assert "{name}" in message and "CUDA_VISIBLE_DEVICES" in message, message
        packages = {{name.partition(".")[0] for name in imported("offload_", {VENDORS})}}
        assert packages == {{"offload_{plugin}"}}, packages
    """
    python(script, **NO_GPU)


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("sm_80.ptx", "cuda"),
        ("embed_cuda_2tu.so", "cuda"),
        ("one.offload", "cuda"),
        ("bundle_ccob_v2.hipfb", "rocm"),
        ("amdgcn_gfx90a_xnack-on.bc", "rocm"),
        ("opencl.spv", "opencl"),
    ],
)
def test_a_missing_plugin_names_its_extra(python, name, extra):
    load = f"print(fails(ol.ImageError, lambda: ol.load({str(FOLDER / name)!r})))"
    assert f'pip install ".[{extra}]"' in python(HIDE_PLUGINS + load).stdout


def test_a_fat_image_serves_the_plugins_that_are_installed(python):
    script = f"""
image = ol.Image.read({str(FOLDER / "multi.offload")!r})
assert [member.kind for member in image.members] == ["cubin", "hsaco", "bitcode", "host"]
assert ol.load(image).kernels == ("add_bias", "saxpy")
"""
    python(HIDE_PLUGINS + script)


def test_inspect_says_which_member_would_run(command):
    words = ("-m", "offload", "inspect", FOLDER / "multi_size.fatbin", "--for")
    members = json.loads(command(*words, "sm_86", "--json").stdout)["members"]
    assert [member["chosen"] for member in members] == [True, False, False, False]
    assert members[1]["reason"] == "cubin for sm_90a runs only on sm_90"
    assert "needs sm_75 or later" in command(*words, "sm_70", status=1).stdout


def test_which_gives_a_verdict_for_each_backend(command):
    words = ("-m", "offload", "which")
    report = json.loads(command(*words, FOLDER / "multi.offload", "--json", **NO_GPU).stdout)
    assert (report["backend"], report["members"]) == ("host", ["host x86_64"])
    assert "no opencl code" in report["passed_over"]["opencl"]
    assert "no hardware" in report["passed_over"]["cuda"]
    assert "no device here" in command(*words, FOLDER / "sm_80.ptx", status=1, **NO_GPU).stdout
    assert "cannot read" in command(*words, FOLDER / "build.sh", status=2).stderr
