import os

import pytest

from offload.backend import Unavailable
from offload_cuda import offload_probe as probe_cuda
from offload_opencl import offload_probe as probe_opencl
from offload_rocm import offload_probe as probe_rocm

NODES = "sys/devices/virtual/kfd/kfd/topology/nodes"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.endswith(("_VISIBLE_DEVICES", "LD_LIBRARY_PATH")) or name.startswith("OCL_"):
            monkeypatch.delenv(name)

    def make(files):
        for name, text in {"proc/self/stat": "", "sys/devices/cpu": "", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return make


def nodes(*versions):
    return {
        f"{NODES}/{number}/properties": f"simd_count 0\ngfx_target_version {version}\n"
        for number, version in enumerate(versions)
    }


@pytest.mark.parametrize("probe", [probe_cuda, probe_rocm, probe_opencl])
def test_a_machine_with_no_driver_is_known_to_have_none(probe, machine):
    with pytest.raises(Unavailable):
        probe(machine({}))


@pytest.mark.parametrize("probe", [probe_cuda, probe_rocm])
def test_hidden_files_and_wsl_do_not_tell(probe, machine, tmp_path):
    assert probe(tmp_path) is None
    assert probe(machine({"dev/dxg": ""})) is None


def test_a_library_that_the_user_points_to_is_tried(machine, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/remote")
    assert probe_cuda(machine({"opt/remote/libcuda.so.1": ""})) is None


def test_registered_drivers_are_tried(machine):
    root = machine({"proc/driver/nvidia/gpus/0/information": "", "etc/OpenCL/vendors/a.icd": ""})
    assert (probe_cuda(root), probe_opencl(root)) == (None, None)


def test_amd_processors_are_read_with_their_steps_in_hex(machine):
    found = probe_rocm(machine(nodes(0, 90010, 110000)))
    assert {arch.partition(":")[0] for arch in found} == {"gfx90a", "gfx1100"}
    assert {"gfx90a:sramecc+:xnack+", "gfx90a:sramecc+:xnack-"} <= set(found)


def test_an_amd_driver_with_only_cpus_has_no_gpu(machine):
    with pytest.raises(Unavailable, match="lists no GPU"):
        probe_rocm(machine(nodes(0, 0)))


def test_the_amd_runtime_wins_over_files(machine, monkeypatch):
    assert probe_rocm(machine(nodes(0, "junk"))) is None
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    assert probe_rocm(machine(nodes(0, 100301))) is None


@pytest.mark.parametrize("probe", [probe_cuda, probe_rocm])
def test_an_empty_list_of_visible_devices_hides_them_all(probe, machine, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(Unavailable, match="CUDA_VISIBLE_DEVICES"):
        probe(machine({"dev/nvidiactl": "", **nodes(90010)}))
