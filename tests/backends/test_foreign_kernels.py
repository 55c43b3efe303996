"""Images from nvcc and clang, through each driver."""

import pytest

from sample_images import FOLDER

CHECK = """
program = ol.load({path!r}, on=device)
x, y = np.arange(2000, dtype=np.float32).reshape(2, 1000)
expected = 2 * x + y
x.flags.writeable = False
program["saxpy"].over(1000, group=256)(np.int32(1000), np.float32(2), x, y)
assert (y == expected).all()

queue, out, bias = device.queue(), device.zeros(300, np.int32), program.variable("bias", np.int32)
assert bias.numpy() == 7
bias.fill(-5, on=queue)
for start in (1, 256):
    program["add_bias"].over(9, on=queue)(out[start : start + 20], np.int32(9))
    assert out.numpy()[start - 1 : start + 10].tolist() == [0, *range(-5, 4), 0]

assert program.variables == {{"bias": 4}}
add_bias, count = program["add_bias"], np.int32(300)
with queue.capture() as graph:
    add_bias.over(300, on=queue)(out, count)
bias.fill(1), graph.launch()
assert out.numpy()[-1] == 300

best, largest, resident = add_bias.over(1, group=64).occupancy()
assert 64 <= best <= largest and resident >= 1
if device.platform.name == "opencl":
    assert "opencl:0 has no cooperative" in fails(ol.LaunchError, lambda: add_bias.over(1, cooperative=True))
else:
    bias.fill(2), add_bias.over(300, group=64, cooperative=True)(out, count)
    assert out.numpy()[-1] == 301 and any("Cooperative" in name for name in driver.calls)
    too_many = lambda: add_bias.over(64 * (4 * resident + 1), group=64, cooperative=True)
    assert f"at most {{4 * resident}} groups" in fails(ol.LaunchError, too_many)

launch = program["saxpy"].over(1)
assert "takes 4 arguments" in fails(ol.LaunchError, lambda: launch(x, y))
assert "argument 2" in fails(ol.LaunchError, lambda: launch(np.int32(1), np.float64(2), x, y))
assert "argument 1" in fails(ol.LaunchError, lambda: launch(x, np.float32(2), x, y))
fails(KeyError, lambda: program.variable("nothing", np.int32))
"""


@pytest.mark.parametrize(
    ("backend", "name"),
    [
        ("cuda", "sm_75.ptx"),
        ("cuda", "sm_90a.ptx"),
        ("cuda", "multi_size.fatbin"),
        ("cuda", "nvptx_sm_80.bc"),
        ("rocm", "amdgcn_gfx90a_xnack-on.bc"),
        ("opencl", "opencl.spv"),
    ],
)
def test_kernels_and_variables(backend, name, on_backend):
    devices = {"STANDIN_DEVICES": "gfx90a:sramecc+:xnack+"} if backend == "rocm" else {}
    on_backend(backend, CHECK.format(path=str(FOLDER / name)), **devices)


def test_a_library_offers_the_kernels_of_all_its_units(on_backend):
    script = f"""
        program, out = ol.load({str(FOLDER / "embed_cuda_2tu.so")!r}), np.zeros(1, np.int32)
        assert program.kernels == ("add_bias", "saxpy", "store_one")
        assert driver.live()["module"] == 0
        program["store_one"].over(1)(out)
        assert (out[0], driver.live()["module"]) == (1, 1)
    """
    on_backend("cuda", script)


def test_the_image_chooses_among_the_devices(on_backend):
    script = f"""
        assert names(ol.devices(image={str(FOLDER / "sm_80.cubin")!r})) == ["cuda:1"]
        message = fails(ol.NoDeviceError, lambda: ol.load({str(FOLDER / "sm_120.cubin")!r}))
        assert "sm_120" in message and "is sm_80" in message, message
        assert driver.references == [0, 0]
    """
    on_backend("cuda", script)


def test_a_wrong_xnack_mode_is_shown_side_by_side(on_backend):
    load = f"lambda: ol.load({str(FOLDER / 'gfx90a_xnack-on.v5.hsaco')!r}, on='rocm:0')"
    message = on_backend("rocm", f"print(fails(ol.NoDeviceError, {load}))").stdout
    assert all(part in message for part in ("(gfx90a:xnack+)", "sramecc+:xnack-", "HSA_XNACK=1"))


def test_ptx_newer_than_the_driver_names_both_versions(on_backend):
    load = f"lambda: ol.load({str(FOLDER / 'sm_80.ptx')!r})"
    old = {"STANDIN_PTX_VERSION": "8.7"}
    script = f"""
        import offload_cuda.devices
        offload_cuda.devices.driver_version = lambda: (12, 8)
        print(fails(ol.ImageError, {load}))
    """
    assert (
        "PTX 9.0, and this driver, for CUDA 12.8, takes up to 8.7"
        in on_backend("cuda", script, **old).stdout
    )


def test_the_jits_log_is_in_the_error(on_backend):
    script = f"""
        text = open({str(FOLDER / "sm_80.ptx")!r}, "rb").read()
        ol.load(b"\\xef\\xbb\\xbf// caf\\xc3\\xa9\\r\\n" + text + b"\\0")
        print(fails(ol.ImageError, lambda: ol.load(text.replace(b"fma.rn", b"fmx.rn"))))
    """
    assert "ptxas error: unknown instruction fmx" in on_backend("cuda", script).stdout


def test_dynamic_shared_memory_and_padded_arguments(on_backend):
    script = """
        ptx = b'''.version 7.0\\n.target sm_80\\n.address_size 64
        .extern .shared .align 8 .b8 cells[];
        .visible .entry k(.param .u8 small, .param .align 8 .b8 pair[16], .param .u64 out) {
            .reg .b64 %rd<3>; .reg .b32 %r<1>;
            ld.param.u8 %rd0, [small]; ld.param.u64 %rd1, [pair+8]; ld.param.u64 %rd2, [out];
            add.s64 %rd0, %rd0, %rd1; mov.u32 %r0, cells;
            st.shared.u64 [%r0+60000], %rd0; ld.shared.u64 %rd1, [%r0+60000];
            st.global.u64 [%rd2], %rd1; ret;
        }'''
        pair, out = np.array((1, 40), "i8,i8")[()], np.zeros(1, np.int64)
        kernel = ol.load(ptx)["k"]
        kernel.over(1, shared_bytes=60008)(np.uint8(2), pair, out)
        assert out[0] == 42
        assert "shared_bytes" in fails(ol.LaunchError, lambda: kernel.over(1, shared_bytes=1 << 20))
    """
    on_backend("cuda", script)
