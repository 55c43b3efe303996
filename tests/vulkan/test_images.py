"""Other compilers' compute shaders, and our fat images."""

import numpy as np
import pytest

import offload as ol
from sample_images import sample

SAXPY = """#version 450
layout(local_size_x = 64) in;
layout(set = 1, binding = 0) buffer Y { float y[]; };
layout(set = 0, binding = 3) readonly buffer X { float x[]; };
layout(set = 0, binding = 5) uniform Bias { float bias; };
layout(push_constant) uniform Scalars { int n; float a; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] += a * x[i] + bias;
}
"""
BY_ADDRESS = """#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x_id = 7, local_size_y_id = 2) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(push_constant) uniform Given { uint width; Words words; };
void main() {
    uvec3 here = gl_GlobalInvocationID;
    words.at[here.y * width + here.x] = gl_WorkGroupSize.x * 100 + here.y;
}
"""


@pytest.mark.parametrize("version", ["vulkan1.0", "vulkan1.3"])
def test_a_shader_takes_its_buffers_and_then_its_push_constants(version, glsl, on_vulkan):
    script = f"""
        program = ol.load({str(glsl(SAXPY, "--target-env", version))!r})
        assert program.device is device and not imported("offload_opencl", "offload_compiler")
        main, queue = program["main"], device.queue()
        x, y, bias = device.array(np.arange(101, dtype="f4")), device.zeros(101, "f4"), device.array(np.float32([5]))
        scalars = np.int32(100), np.float32(2)
        with queue.capture() as graph:
            main.over(100, on=queue)(x[1:], bias, y[1:], *scalars)  # where no buffer can be bound
        graph.launch()
        main.over(100, group=64)(x, bias, y, *scalars)
        expected = np.r_[0, 2 * np.arange(1, 101) + 5] + np.r_[2 * np.arange(100) + 5, 0]
        assert (y.numpy() == expected).all()
        assert "groups of (64,)" in fails(ol.LaunchError, lambda: main.over(100, group=32))
        assert "must be float32" in fails(ol.LaunchError, lambda: main.over(1)(x, bias, y, np.int32(1), np.int32(1)))
        assert "takes an array" in fails(ol.LaunchError, lambda: main.over(1)(None, bias, y, *scalars))
    """
    on_vulkan(script)


def test_a_shader_may_take_addresses_and_any_group(glsl, on_vulkan):
    script = f"""
        main = ol.load({str(glsl(BY_ADDRESS, "--target-env", "vulkan1.2"))!r})["main"]
        main.over((4, 6), group=(2, 3))(np.uint32(6), out := np.zeros((4, 6), "u4"))
        assert (out.T == 300 + np.arange(4)).all()
    """
    on_vulkan(script)


def test_what_cannot_be_launched_is_refused_by_name(glsl, on_vulkan):
    image = "#version 450\nlayout(binding = 0, r32f) uniform image2D i;\nvoid main() { imageStore(i, ivec2(0), vec4(0)); }"
    doubles = "#version 450\nlayout(binding = 0) buffer X { double x; };\nvoid main() { x *= 3; }"
    script = f"""
        assert "takes an image" in fails(ol.LaunchError, lambda: ol.load({str(glsl(image))!r})["main"])
        assert "needs float64" in fails(ol.NoDeviceError, lambda: ol.load({str(glsl(doubles))!r}))
    """
    on_vulkan(script, lacks="float64")
    with pytest.raises(ol.ImageError, match="only compute shaders"):
        ol.Image.read(glsl("#version 450\nvoid main() {}", stage="vert"))


def test_each_kind_of_spirv_has_its_own_backend(glsl):
    shader, kernel = ol.Image.read(glsl(SAXPY)), ol.Image.read(sample("opencl.spv"))
    assert [each.runs_on(a) for each in (shader, kernel) for a in ("vulkan", "spirv64")] == [
        True,
        False,
        False,
        True,
    ]


def test_a_damaged_shader_is_an_image_error(glsl):
    whole, random = glsl(SAXPY).read_bytes(), np.random.default_rng(0)
    for end in range(0, len(whole), 28):
        with pytest.raises(ol.ImageError):
            ol.Image.read(whole[:end])
    refused = 0
    for at in random.integers(20, len(whole), 400):
        try:
            ol.Image.read(whole[:at] + random.bytes(1) + whole[at + 1 :])
        except ol.ImageError:
            refused += 1
    assert refused > 50


def ramp(x: ol.Array1D[ol.f32], total: ol.Array1D[ol.i64]):
    i = ol.global_id()
    x[i] = i / len(x) + (3, 5, 7, 11, 13, 17, 19, 23, 29)[i % 9]
    ol.atomic_add(total, 0, ol.group_sum(1))


@pytest.mark.parametrize("lacks", ["", "float64", "fused multiply-add,long loops"])
def test_a_fat_image_has_code_for_lesser_devices(lacks, on_vulkan, tmp_path):
    (tmp_path / "k.fat").write_bytes(ol.build(ol.kernel(ramp), ["vulkan", "spirv64"]))
    script = """
        x, total = np.zeros(90, "f4"), np.zeros(1, int)
        ol.load("k.fat", on="vulkan")["ramp"].over(90, group=30)(x, total)
        assert (x == np.float32(np.arange(90) / 90 + np.tile([3, 5, 7, 11, 13, 17, 19, 23, 29], 10))).all()
        assert total[0] == 2700 and not imported("offload_compiler", "offload_opencl")
    """
    on_vulkan(script, lacks=lacks)
