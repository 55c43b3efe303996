import numba
import numpy as np
import pytest

import offload as ol
from sample_images import FOLDER
from tools import run_tool

i32, f32 = np.int32, np.float32


@pytest.fixture
def build(tmp_path):
    def compile_library(source, *flags, name="k.c"):
        (tmp_path / name).write_text(source)
        output = tmp_path / f"lib{name.partition('.')[0]}.so"
        compiler = "gcc" if name.endswith(".c") else "g++"
        run_tool(compiler, "-shared", "-fPIC", tmp_path / name, "-o", output, *flags)
        return output

    return compile_library


@pytest.mark.parametrize("name", ["host_x86_64.so", "multi.offload", "embed_llvm_offloading.o"])
def test_a_c_function_is_called_once(name):
    x, y = np.ones((2, 100), f32)
    ol.load(FOLDER / name, on="host")["saxpy"].over(100, group=32)(i32(100), f32(2), x, y)
    assert (y == 3).all()


def test_each_program_has_its_own_variables_in_order_with_its_queue():
    first, second = (ol.load(FOLDER / "host_x86_64.so") for _ in range(2))
    queue, out = first.device.queue(), first.device.zeros(4, i32)
    first.variable("bias", i32).fill(100, on=queue)
    first["add_bias"].over(3, on=queue)(out[1:], i32(3))
    assert out.numpy().tolist() == [0, 100, 101, 102]
    assert second.variable("bias", i32).numpy() == 7
    assert first.variables == {"bias": 4}
    with pytest.raises(ol.LaunchError, match="host:0 has no cooperative"):
        first["add_bias"].over(3, cooperative=True)


def test_a_constant_cannot_be_written(build):
    table = ol.load(build("const int table[2] = {4, 5};")).variable("table", i32, 2)
    assert table.numpy().tolist() == [4, 5]
    assert not np.asarray(table).flags.writeable
    with pytest.raises(ol.LaunchError, match="read-only"):
        table.fill(0)


def test_small_scalars_structs_and_null_are_passed_as_c_expects(build):
    source = """struct P { char c; double d; };
        void k(double *out, signed char a, struct P p, unsigned short b, float f, int *none)
        { *out = a + p.c + p.d + b + f + !none; }"""
    record = np.array((3, 0.5), np.dtype([("c", "i1"), ("d", "f8")], align=True))[()]
    out = np.zeros(1)
    ol.load(build(source))["k"].over(1)(out, np.int8(-9), record, np.uint16(60000), f32(2), None)
    assert out[0] == 59997.5


def test_cpp_names_are_found_as_they_were_written(build):
    source = """namespace ns { template <class T> void put(T *out) { *out = sizeof(T); }
        template void put(int *); template void put(short *); void one(int *out) { *out = 1; } }"""
    program, out = ol.load(build(source, name="k.cpp")), np.zeros(1, i32)
    for name, expected in [("ns::put<int>", 4), ("one", 1), ("put<int>", 4), ("ns::one(int*)", 1)]:
        program[name].over(1)(out)
        assert out[0] == expected
    with pytest.raises(KeyError, match=r"(?s)several.*put<short>"):
        program["put"]


def test_a_library_finds_those_beside_it(build, tmp_path):
    build("int seven(void) { return 7; }", name="helper.c")
    source = "int seven(void); void k(int *out) { *out = seven(); }"
    out = np.zeros(1, i32)
    ol.load(build(source, f"-L{tmp_path}", "-lhelper", "-Wl,-rpath,$ORIGIN"))["k"].over(1)(out)
    assert out[0] == 7


def test_a_missing_symbol_is_named(build):
    with pytest.raises(ol.ImageError, match="undefined symbol: nowhere"):
        ol.load(build("void nowhere(void); void k(void) { nowhere(); }"))


def test_reading_runs_none_of_its_code(build, tmp_path):
    source = f"""int creat(const char *, int);
        __attribute__((constructor)) void start(void) {{ creat("{tmp_path}/ran", 0600); }}"""
    library = build(source)
    assert ol.Image.read(library).members[0].kernels == ("start",)
    assert not (tmp_path / "ran").exists()
    ol.load(library)
    assert (tmp_path / "ran").exists()


def test_mistakes_are_named():
    program, x = ol.load(FOLDER / "host_x86_64.so"), np.ones(8, f32)
    with pytest.raises(KeyError, match="did you mean 'saxpy'"):
        program["saxpi"]
    with pytest.raises(KeyError, match="no variable 'saxpy'"):
        program.variable("saxpy", i32)
    with pytest.raises(ol.LaunchError, match="has 4 bytes"):
        program.variable("bias", np.int64)
    with pytest.raises(ol.LaunchError, match=r"argument 1 .* np\.int32\(8\)"):
        program["saxpy"].over(8)(8, f32(2), x, x)
    with pytest.raises(ol.LaunchError, match="not contiguous"):
        program["saxpy"].over(4)(i32(4), f32(2), x[::2], x)
    with pytest.raises(ol.NoDeviceError, match="aarch64"):
        ol.load(FOLDER / "host_aarch64.so")


def test_a_numba_cfunc_is_a_program():
    @numba.cfunc(numba.void(numba.types.CPointer(numba.float64), numba.int32))
    def squares(out, count):
        for i in range(count):
            out[i] = i * i

    out, launch = np.zeros(4), ol.load(squares)["squares"].over(1)
    launch(out, i32(4))
    assert out.tolist() == [0, 1, 4, 9]
    with pytest.raises(ol.LaunchError, match="must be int32, not float32"):
        launch(out, f32(4))


def test_a_read_only_array_is_read_when_the_launch_runs():
    program, (x, y) = ol.load(FOLDER / "host_x86_64.so"), np.zeros((2, 3), f32)
    queue, view = program.device.queue(), x[:]
    view.flags.writeable = False
    with queue.capture() as graph:
        program["saxpy"].over(3, on=queue)(i32(3), f32(2), view, y)
    x[:] = 4
    graph.launch(), queue.synchronize()
    assert y.tolist() == [8] * 3
