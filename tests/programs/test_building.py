import dataclasses
import itertools
import json
import shutil
import typing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import kernels
import offload as ol
from offload.discovery.image import contents_of
from offload.images import fat
from offload_compiler.building import writing
from sample_images import FOLDER
from tools import run_tool

TARGETS = ["host", "sm_80", "sm_90", "gfx90a", "gfx1100", "spirv64"]
STORED = Path(__file__).with_name("version_1.fat")
"""Built from examples/kernels.py by the first release. It must load for good: never rebuild it."""
RUN_ALL = """
        import numpy as np
        program = ol.load({path!r}, on={on!r})
        x, y = np.arange(2000, dtype=np.float32).reshape(2, 1000)
        expected = 2 * x + y
        for _ in range(2):
            program["saxpy"].over(1000)(1.0, x, y)
        assert (y == expected).all()
        assert "kernels.py:" in fails(IndexError, lambda: program["saxpy"].over(1001)(1.0, x, y))
        a, b, c = np.random.default_rng(0).integers(-9, 9, (3, 32, 32)).astype(np.float32)
        program["matmul"].over(c.shape, group=(16, 16))(a, b, c)
        assert (c == a @ b).all()
        for group in (1, 5, 48, 256):
            program["reduction"].over(1000, group=group)(x, total := np.zeros(1, np.float32))
            assert total[0] == 499500
"""
RECORD = np.dtype([("id", "i2"), ("at", "f8", 2)], align=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory, isolated, backend_environment):
    path = tmp_path_factory.mktemp("built") / "kernels.fat"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OFFLOAD_DUMP", backend_environment("rocm")["OFFLOAD_DUMP"])
        path.write_bytes(ol.build(kernels, TARGETS))
    return path


@pytest.mark.parametrize("on", ["host", "cuda:0", "cuda:1", "rocm:0", "rocm:1", "opencl"])
def test_one_file_runs_everywhere_with_no_compiler(on, built, python, backend_environment):
    backend = on.partition(":")[0]
    others = tuple(f"offload_{name}" for name in {"host", "cuda", "rocm", "opencl"} - {backend})
    check = f"        assert not imported('offload_compiler.frontend', *{others})\n"
    block = "        sys.modules['llvmlite'] = None\n" * (
        backend != "rocm"
    )  # its stand-in needs it
    python(block + RUN_ALL.format(path=str(built), on=on) + check, **backend_environment(backend))


@pytest.mark.parametrize("on", ["host", "cuda:0", "rocm:0", "opencl"])
def test_a_version_2_file_still_runs(on, python, backend_environment):
    """Built from examples/kernels.py by the release that began that version; never rebuild it."""
    script = RUN_ALL.format(path=str(STORED.with_name("version_2.fat")), on=on)
    python(script, **backend_environment(on.partition(":")[0]))


@pytest.mark.parametrize("level", ["", "baseline"])
def test_a_version_1_file_still_runs(level, python):
    python(RUN_ALL.format(path=str(STORED), on="host"), OFFLOAD_HOST_CPU=level)


@pytest.mark.parametrize(
    ("backend", "arch"), [("cuda", "sm_75"), ("rocm", "gfx942:sramecc+:xnack-")]
)
def test_the_loader_finishes_ir_for_a_new_gpu_once(backend, arch, python, backend_environment):
    script = RUN_ALL.format(path=str(STORED), on=backend)
    variables = backend_environment(backend) | {"STANDIN_DEVICES": arch}
    python(script, **variables)
    python(script + "        assert not imported('offload_compiler.llvm')", **variables)


def test_the_same_source_gives_the_same_bytes_anywhere(built, command, tmp_path):
    shutil.copy(kernels.__file__, tmp_path)
    result = command("-m", "offload", "build", "kernels.py", "-t", *TARGETS[::-1], "-o", "out.fat")
    assert (tmp_path / "out.fat").read_bytes() == built.read_bytes()
    assert "gfx90a" in result.stderr
    kinds = {member.kind for member in ol.Image.read(built).members}
    assert kinds == {"cubin", "ptx", "hsaco", "bitcode", "host", "spirv"}


def test_damage_and_later_versions_are_refused_by_name(monkeypatch):
    def in_version_4(kind, code, strings, write=writing.write_member):
        return write(kind, code, {**strings, fat.FORMAT: "4"})

    data = bytearray(STORED.read_bytes())
    data[-40] ^= 1
    with pytest.raises(ol.ImageError, match="checksum"):
        ol.load(bytes(data), on="host")
    with monkeypatch.context() as patch:
        patch.setattr(writing, "write_member", in_version_4)
        newer = ol.build(kernels.saxpy, "spirv64")
    with pytest.raises(ol.ImageError, match=r"version 4, and .* version 3"):
        ol.Image.read(newer)


def descend(x):
    try:
        return x[0] + descend(2 * x[1:])
    except IndexError:
        return 0.0


def test_one_stored_version_serves_every_size():
    @ol.kernel
    def weigh(x: ol.Array1D[ol.f64], out: ol.Array1D[ol.f64]):
        out[0] = descend(np.ones(len(x)) + x)

    stored = ol.load(ol.build(weigh, "host"))["weigh"]
    for size in (0, 1, 3, 50):
        stored.over(1)(np.zeros(size), out := np.ones(1))
        assert out[0] == 2**size - 1


def test_arguments_are_the_originals():
    @ol.kernel
    def mix(
        cells: ol.Array2D[ol.i16],
        hits: ol.Array1D[RECORD],
        k: ol.i8,
        *,
        big: ol.u64 = 5,
        f: float = 0.5,
    ):
        row, column = ol.global_id(0), ol.global_id(1)
        cells[row, column] += k + big % 7 + hits[row].at[1] * f + ol.global_size(1)

    stored = ol.load(ol.build(mix, "host"))["mix"]
    hits = np.array([(1, (2, 4))] * 4, RECORD)
    for args, options in [((-3,), {}), ((np.int64(2),), {"big": 2**64 - 1, "f": 3})]:
        ours, theirs = np.zeros((2, 3, 8), np.int16)
        for kernel, cells in ((stored, ours), (mix, theirs)):
            kernel.over((4, 3))(cells.T[::2], hits, *args, **options)
            kernel.over((1, 3), group=(2, 2))(cells, hits, *args, **options)
        assert ours.any()
        assert (ours == theirs).all()
    for args, message in [
        ((ours, hits, 300), "int8"),
        ((ours + 0.0, hits, 1), "int16"),
        ((), "missing"),
    ]:
        with pytest.raises(ol.LaunchError, match=message):
            stored.over((1, 1))(*args)
    with pytest.raises(ol.LaunchError, match="2 axes"):
        stored.over(3)


@pytest.mark.parametrize("group", [(1, 1), (3, 5), (2, 64), (7, 33), (32, 32)])
def test_any_group_gives_the_bits_of_a_fixed_one(group):
    @ol.kernel(math="strict")
    def combine(x: ol.Array2D[ol.f32], out: ol.Array3D[ol.f32]):
        at, kept = (ol.global_id(0), ol.global_id(1)), ol.private(3, ol.f32)
        kept[at[1] % 3] = x[at]
        out[at][0], out[at][1], out[at][2] = (
            ol.group_sum(x[at]),
            ol.group_scan(x[at]),
            ol.group_min(x[at]),
        )
        out[at][3] = kept[at[1] % 3] + ol.group_size(0) * ol.group_count(1) + ol.local_id(1)

    x = np.random.default_rng(0).random((2 * group[0], 3 * group[1]), np.float32)
    ours, theirs = np.zeros((2, *x.shape, 4), np.float32)
    ol.load(ol.build(combine, "host", options={"host": {"cpu": "baseline"}}))["combine"].over(
        x.shape, group=group
    )(x, ours)
    combine.over(x.shape, group=group)(x, theirs)
    assert (ours == theirs).all()


def test_a_kernel_can_be_specialised_for_a_group():
    @ol.kernel
    def size(out: ol.Array1D[ol.i64]):
        out[0] = len(ol.shared(ol.group_size(), ol.u8))

    with pytest.raises(ol.CompileError, match="--group size=SIZE"):
        ol.build(size, "spirv64")
    stored = ol.load(ol.build(size, "host", groups={"size": 8}))["size"]
    stored.over(8, group=8)(out := np.zeros(1, int))
    assert out[0] == 8
    with pytest.raises(ol.LaunchError, match=r"groups of \(8,\)"):
        stored.over(8, group=4)


@ol.function
def special(x): ...


@special.on("cuda")
def _(x):
    return x + 1


def between(x):
    return special(x)


def calls_special(x: ol.Array1D[ol.f32]):
    x[0] = between(x[0])


def test_each_target_gets_only_what_reaches_it():
    with pytest.raises(
        ol.CompileError, match=r"(?s)between.. calls.*no body for rocm.*from calls_special"
    ):
        ol.build(ol.kernel(calls_special), ["sm_90", "gfx90a"])
    image = ol.build([ol.kernel(calls_special, targets="cuda"), kernels.saxpy], ["sm_90", "gfx90a"])
    found = {member.kind: member.kernels for member in ol.Image.read(image).members}
    assert (found["ptx"], found["hsaco"]) == (("calls_special", "saxpy"), ("saxpy",))


def test_an_option_reaches_its_backend_and_no_other():
    plain, limited = (
        {
            m.kind: bytes(m.data)
            for m in ol.Image.read(ol.build(kernels.saxpy, ["sm_90", "gfx90a"], options=o)).members
        }
        for o in ({}, {"cuda": {"max_registers": 64}})
    )
    assert b".maxnreg 64" in limited["ptx"]
    assert plain["hsaco"] == limited["hsaco"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-t", "sm_90", "--option", "cuda:wavefront=64"], "cuda has no option 'wavefront'"),
        (["-t", "sm_90", "--option", "rocm:wavefront=64"], "not among those built"),
        (["-t", "sm_90", "--option", "cuda:max_registers=1"], "16 to 255"),
        (["-t", "gfx90b"], "did you mean"),
        (["-t", "tpu"], "no installed plugin compiles for 'tpu'"),
        (["-t", "sm_90", "--group", "matmull=4,4"], "did you mean 'matmul'"),
    ],
)
def test_a_bad_build_leaves_the_old_file(words, message, command, tmp_path):
    (tmp_path / "out").write_text("old")
    result = command("-m", "offload", "build", kernels.__file__, "-o", "out", *words, status=2)
    assert message in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


class Tracks(NamedTuple):
    z: ol.Array1D[ol.f32]
    weight: "ol.Array1D[ol.f32]"

    def weighted(self, i):
        return self.z[i] * self.weight[i]


@dataclasses.dataclass(frozen=True)
class Event:
    tracks: Tracks
    cuts: tuple[ol.f32, int]


def test_records_of_arrays_are_built_and_checked():
    @ol.kernel
    def scale(event: Event, shift: ol.i8 = 1):
        i = ol.global_id()
        event.tracks.z[i] = event.tracks.weighted(i) * event.cuts[0] + event.cuts[1] + shift

    launch = ol.load(ol.build(scale, "host"))["scale"].over(3)
    for step in (1, 2):
        tracks = Tracks(*np.full((2, 3 * step), 3, np.float32)[:, ::step])
        launch(Event(tracks, (2, np.int8(5))))
        assert tracks.z.tolist() == [24] * 3
    for event, message in [
        (tracks, r"dataclass of \(tracks, cuts\), not Tracks\(z, weight\)"),
        (Event(tracks, (1.0,)), "'event.cuts' of scale must be a tuple of 2"),
        (Event(Tracks(tracks.z, np.ones(3)), (1, 1)), "'event.tracks.weight' .* of float32"),
    ]:
        with pytest.raises(ol.LaunchError, match=message):
            launch(event)


def test_a_field_needs_an_annotation():
    class Loose(NamedTuple):
        z: np.ndarray

    def clear(loose: Loose):
        loose.z[0] = 0

    with pytest.raises(ol.CompileError, match=r"'loose\.z' of clear needs an annotation"):
        ol.build(ol.kernel(clear), "host")


def test_fields_out_of_order_are_built():
    swapped = RECORD[["at", "id"]]

    def copy(hits: ol.Array1D[swapped]):
        hits[0].at[1] = hits[0].id

    hits = np.array([(7, (2, 4))], RECORD)
    ol.load(ol.build(ol.kernel(copy), "host"))["copy"].over(1)(hits[["at", "id"]])
    assert hits["at"].tolist() == [[2, 7]]


def test_a_parameter_needs_an_annotation():
    with pytest.raises(ol.CompileError, match="'x' of between needs an annotation"):
        ol.build(ol.kernel(between), "host")


def link(command, *words, **options):
    result = command("-m", "offload", "link", *words, "--json", **options)
    return (
        result.stderr
        if options
        else [(m["kind"], m["arch"]) for m in json.loads(result.stdout)["members"]]
    )


def test_link_extends_and_strips_with_no_source(command, tmp_path):
    before = [(member.kind, member.arch) for member in ol.Image.read(STORED).members]
    assert link(command, STORED, "-t", "gfx942", "-o", "more") == [*before, ("hsaco", "gfx942")]
    assert (
        ol.Image.read(tmp_path / "more").members[-1].kernels == ol.load(STORED, on="host").kernels
    )
    assert link(command, "more", "-t", "gfx942", "--strip", "-o", "one") == [("hsaco", "gfx942")]
    assert "no IR to finish for gfx1030" in link(
        command, "one", "-t", "gfx1030", "-o", "x", status=2
    )


def test_link_takes_clangs_bitcode_and_makes_a_host_object(command, tmp_path):
    inputs = [FOLDER / name for name in ("amdgcn_gfx90a_xnack-on.bc", "host_x86_64.so")]
    assert ("hsaco", "gfx1100") in link(command, *inputs, "-t", "gfx1100", "-o", "all.o")
    run_tool("gcc", "-shared", tmp_path / "all.o", "-o", tmp_path / "all.so")
    assert ol.Image.read(tmp_path / "all.so").runs_on("gfx1100")
    assert ol.load(tmp_path / "all.so", on="host").variable("bias", np.int32).numpy() == 7
    assert "both have a kernel 'saxpy'" in link(
        command, STORED, FOLDER / "sm_90.ptx", "-o", "x", status=2
    )


Real = typing.TypeVar("Real", ol.f32, ol.f64)


class Segment(typing.NamedTuple, typing.Generic[Real]):
    values: ol.Array1D[Real]
    offset: Real


@ol.kernel
def shift(by: ol.f32 | ol.c64, segment: Segment[Real], out: ol.Array1D[ol.c128]):
    i = ol.global_id()
    out[i] = segment.values[i] + segment.offset + by + ol.global_size()


def test_several_signatures_in_one_image():
    image = ol.build(shift, ["host", "gfx90a"])
    stored = ol.load(image)["shift"]
    for kind, by, group in itertools.product((ol.f32, ol.f64), (0.3, 0.3j), (None, 2)):
        segment, out = Segment(np.full(4, 0.1, kind), 0.7), np.zeros(4, complex)
        for _ in range(4):  # so that the last takes the fast path
            stored.over(3, group=group)(by, segment, out)
        carried = ol.c64(by) if by.imag else ol.f32(by)
        assert out[0] == kind(0.1) + kind(0.7) + carried + 3
    with pytest.raises(ol.LaunchError, match=r"of float32, not .* int64\nor .* of float64, not"):
        stored.over(3)(1.0, Segment(np.arange(3), 0.5), out)


def test_each_member_is_written_in_the_latest_format():
    members = contents_of(ol.Image.read(ol.build(kernels.saxpy, "gfx90a"))).owned_members()
    assert {member.details["offload.format"] for _, member in members} == {"3"}
