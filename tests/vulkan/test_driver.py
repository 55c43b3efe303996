"""Memory, streams, graphs and failures, beyond what the conformance suite asks of any backend."""

import ctypes
import re

import pytest

from offload_vulkan import api, spirv, structures
from tools import TOOLS, missing, run_tool

SAXPY = """
        @ol.kernel
        def saxpy(a, x, y):
            y[ol.global_id()] += a * x[ol.global_id()]
"""


@pytest.fixture
def headers():
    if not (folder := TOOLS / "vulkan/include").exists():
        missing("Vulkan's headers")
    return folder


def test_structures_are_laid_out_as_in_the_headers(headers, tmp_path):
    text, lines = (headers / "vulkan/vulkan_core.h").read_text(), []
    for name, kind in structures.ALL.items():
        lines.append(f"sizeof(Vk{name}) == {ctypes.sizeof(kind)}")
        if kind.s_type is not None:
            words = re.sub(r"(?<=[a-z])(?=[A-Z\d])|(?<=\d)(?=\w)|(?<=PCI)", "_", name).upper()
            lines.append(f"VK_STRUCTURE_TYPE_{words} == {kind.s_type}")
        for field, type in (pair for pair in kind._fields_ if pair[0][0] != "_"):
            path = field
            if name.endswith("2") and field not in ("sType", "pNext"):
                is_limit = field.startswith(("max", "min", "timestamp"))
                path = (
                    "features." if "Features" in name else "properties." + "limits." * is_limit
                ) + field
            lines.append(f"offsetof(Vk{name}, {path}) == {getattr(kind, field).offset}")
            lines.append(f"sizeof(((Vk{name} *)0)->{path}) == {ctypes.sizeof(type)}")
    for name, signature in api.SIGNATURES.items():
        listed = re.search(rf"\*PFN_vk{name}\)\((.*)\);", text)[1].split(", ")
        for declared, letter in zip(listed, signature[2:], strict=True):
            lines.append(f"sizeof({declared.rpartition(' ')[0]}) == {4 if letter == 'i' else 8}")
    checks = "".join(f'_Static_assert({line}, "");\n' for line in lines)
    (tmp_path / "check.c").write_text(f"#include <stddef.h>\n#include <vulkan/vulkan.h>\n{checks}")
    run_tool("gcc", "-fsyntax-only", f"-I{headers}", tmp_path / "check.c")


def test_spirvs_numbers_are_the_specifications(headers):
    text = (headers / "spirv/unified1/spirv.h").read_text()
    theirs = {name: int(number) for name, number in re.findall(r"Spv(\w+) = (\d+),", text)}
    kinds = (
        spirv.Capability,
        spirv.StorageClass,
        spirv.Decoration,
        spirv.BuiltIn,
        spirv.ExecutionMode,
    )
    ours = {f"{kind.__name__}{each.name}": each.value for kind in kinds for each in kind}
    ours |= {f"Op{name}": number for name, number in spirv.OP.items()}
    assert ours == {name: theirs[name] for name in ours}


def test_a_software_driver_is_no_gpu_and_is_loaded_only_when_named(python, backend_environment):
    script = """
        assert ol.device().info["filter"].startswith("host") and not imported("offload_vulkan")
        assert not list(ol.devices("gpu")) and states()["vulkan"] == "ready"
        assert names(ol.devices("vulkan")) == ["vulkan:0"] and not imported("llvmlite")
    """
    variables = backend_environment("vulkan")
    twice = f"{variables['VK_DRIVER_FILES']}:{variables['VK_DRIVER_FILES']}"
    python(script, **variables | {"VK_DRIVER_FILES": twice})


def test_with_no_driver_it_is_absent(python, backend_environment, tmp_path):
    script = (
        'assert "no Vulkan driver loads" in fails(ol.NoDeviceError, lambda: ol.device("vulkan"))'
    )
    python(script, **backend_environment("vulkan") | {"VK_DRIVER_FILES": tmp_path / "none.json"})


def test_copies_larger_than_the_staging_memory_and_odd_fills(on_vulkan):
    script = """
        data = np.random.default_rng(0).integers(0, 256, 19_000_003, np.uint8)
        there = device.array(data)
        assert (there.numpy() == data).all()
        there[1:200_001].fill(7)
        data[1:200_001] = 7
        assert (there[:300_000].numpy() == data[:300_000]).all()
        wide = device.empty(70_001, complex)
        wide.fill(1 + 2j)
        assert (wide.numpy() == 1 + 2j).all()
    """
    on_vulkan(script)


def test_small_arrays_share_allocations_and_give_them_back(on_vulkan):
    script = """
        from offload.runtime.state import state_of
        owned = state_of(device).context._device._owned
        before = len(owned)
        arrays = [device.empty(10) for _ in range(5000)]
        assert before < len(owned) < before + 50
        del arrays
        device.trim()
        assert len(owned) == before
    """
    on_vulkan(script)


def test_a_graph_is_one_submission_and_launches_take_the_fast_path(on_vulkan, fast_path):
    script = f"""{SAXPY}
        from offload.fastpath import library
        from offload.runtime.state import state_of
        library.load(open({str(fast_path)!r}, "rb").read())
        vk, queue, calls = state_of(device).context._device.vk, device.queue(), []
        x, y = device.array(np.ones(99, "f4")), device.zeros(99, "f4")
        with queue.capture() as graph:
            for _ in range(5):
                saxpy.over(99, on=queue)(2.0, x, y)
        graph.launch()
        vk.QueueSubmit = lambda *args, submit=vk.QueueSubmit: (calls.append(args), submit(*args))[1]
        graph.launch()
        assert len(calls) == 1
        launcher = saxpy.over(99, on=queue)
        for _ in range(1500):
            launcher(0.5, x, y)
        assert launcher._route.plan is not None and (y.numpy() == 770).all()
        for _ in range(9):
            launcher(1.0, x, y[:50])
        assert "index" in fails(IndexError, queue.synchronize)
    """
    on_vulkan(script)


def test_a_lost_device_is_a_backend_error_and_can_be_opened_again(python, backend_environment):
    script = f"""{SAXPY}
        from offload.runtime.state import state_of
        import numpy as np
        x = np.ones(9)
        with ol.init():
            saxpy.over(9, on="vulkan")(1.0, x, x)
            vk = state_of(ol.device("vulkan")).context._device.vk
            vk.WaitSemaphores = vk.QueueSubmit = lambda *args: -4
            assert "lost the device" in fails(ol.BackendError, lambda: saxpy.over(9, on="vulkan")(1.0, x, x))
        saxpy.over(9, on="vulkan")(1.0, x, x)
        assert (x == 4).all()
    """
    assert not python(script, **backend_environment("vulkan")).stdout


def test_more_groups_than_one_dispatch_takes(on_vulkan):
    script = """
        @ol.kernel
        def number(x):
            x[ol.global_id()] = ol.group_id()

        number.over(140_000, group=2, on=device)(x := np.zeros(140_000, "i4"))
        assert (x == np.arange(140_000) // 2).all()
    """
    on_vulkan(script)


def test_doctor_and_clue_run(command, backend_environment):
    import clue

    variables = backend_environment("vulkan")
    report = command("-m", "offload", "doctor", **variables, OFFLOAD_PLATFORMS="vulkan").stdout
    assert re.search(r"vulkan:0 .* passed", report)
    assert "matches plain NumPy" in command(clue.__file__, "--on", "vulkan", **variables).stdout


def test_a_numpy_view_outlives_a_shutdown(python, backend_environment):
    script = """
        import numpy as np

        with ol.init():
            view = np.asarray(ol.device("vulkan").array(np.arange(1 << 23), memory="pinned"))
        assert view.sum() == np.arange(1 << 23).sum()
        del view
    """
    assert "Validation" not in python(script, **backend_environment("vulkan")).stdout
