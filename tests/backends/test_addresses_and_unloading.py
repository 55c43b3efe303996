"""Aligned arrays, the owner of an address, and giving a program back."""

import numpy as np
import pytest

import offload as ol
from sample_images import sample


@pytest.mark.parametrize("alignment", [1, 64, 4096, 1 << 21])
def test_an_array_is_aligned_as_asked(alignment):
    device = ol.device()
    made = [device.zeros(5, alignment=alignment), device.array(np.arange(5.0), alignment=alignment)]
    assert [np.asarray(array).ctypes.data % alignment for array in made] == [0, 0]
    assert [array.numpy().sum() for array in made] == [0, 10]


@pytest.mark.parametrize("alignment", [0, 48, -64, 2.0, True, 1 << 31])
def test_a_bad_alignment_is_refused(alignment):
    with pytest.raises(ol.LaunchError, match="power of two"):
        ol.device().empty(5, alignment=alignment)


def test_an_address_leads_to_the_widest_live_array():
    whole = ol.device().zeros((4, 8))
    part, start = whole[2], np.asarray(whole).ctypes.data
    assert ol.owner_of(start + 136)[1:] == (ol.device(), "device", 136)
    assert ol.owner_of(start + 136).array is whole
    del whole
    assert ol.owner_of(start + 136).array is part
    assert ol.owner_of(start) is None


def test_a_gpus_addresses_are_aligned_and_found(on_backend):
    script = """
        x, pinned = device.zeros(9, alignment=1 << 16), device.zeros(9, memory="pinned")
        assert x.handle % (1 << 16) == 0 and not x.numpy().any()
        assert ol.owner_of(x.handle + 71)[1:] == (device, "device", 71) and ol.owner_of(x.handle + 72) is None
        assert ol.owner_of(pinned.handle).memory == "pinned"
    """
    on_backend("cuda", script)


def test_unloading_frees_the_module_and_its_kernels_refuse(on_backend, fast_path, tmp_path):
    (tmp_path / "k.ptx").write_bytes(sample("sm_80.ptx"))
    script = f"""
        from offload.fastpath import library
        library.load(open({str(fast_path)!r}, "rb").read())

        @ol.kernel
        def add(x: ol.Array1D[ol.f32]):
            x[ol.global_id()] += 1

        queue, x = device.queue(), device.zeros(8, "f4")
        foreign_arguments = np.int32(8), np.float32(1), device.array(np.ones(8, "f4")), x
        for image, name, arguments in ((ol.build(add, "sm_80"), "add", [x]), ("k.ptx", "saxpy", foreign_arguments)):
            before = driver.calls["cuModuleUnload"]
            with ol.load(image) as program:
                launcher = program[name].over(8, on=queue)
                for _ in range(9):
                    launcher(*arguments)
            queue.synchronize()
            assert driver.calls["cuModuleUnload"] == before + 1
            assert "unloaded" in fails(ol.LaunchError, lambda: launcher(*arguments))
            assert "unloaded" in fails(ol.LaunchError, lambda: program[name])
        assert (x.numpy() >= 18).all()
    """
    on_backend("cuda", script)


@pytest.mark.parametrize("memory", ["pinned", "managed"])
def test_a_numpy_view_outlives_a_shutdown(python, backend_environment, memory):
    script = f"""
        import numpy as np
        from offload.backend.gpu_driver import GpuContext

        released, release = [], GpuContext.release
        GpuContext.release = lambda self, block: released.append(block.handle) or release(self, block)
        with ol.init():
            view = np.asarray(ol.device("cuda").array(np.arange(1 << 20), memory={memory!r}))[1:]
        address = view.ctypes.data - 8
        assert address not in released and view[-1] == len(view)
        del view
        assert address in released
    """
    python(script, **backend_environment("cuda"))
