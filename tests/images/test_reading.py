import json
import struct
import tracemalloc
import zlib

import pytest

import offload as ol
from offload.discovery.image import contents_of
from offload.images.offload_binary import write_binary
from sample_images import EXPECTED, FOLDER, bundle, fatbin, sample
from tools import run_tool

COMPATIBILITY = json.loads((FOLDER / "compat.json").read_text())


def summary(image):
    return [(m.kind, m.arch, list(m.kernels)) for m in ol.Image.read(image).members]


@pytest.mark.parametrize("name", EXPECTED)
def test_members_are_what_the_vendors_tools_report(name):
    def arch(member):
        features = sorted(member["features"].items())
        return member["arch"] + "".join(f":{key}{'+' if on else '-'}" for key, on in features)

    expected = [(m["kind"], arch(m), m["kernels"] or []) for m in EXPECTED[name]]
    assert summary(FOLDER / name) == summary(sample(name)) == expected


def test_the_vendors_rules_hold():
    verdicts = [
        ol.Image.read(FOLDER / row["image"]).runs_on(row["device"]) for row in COMPATIBILITY
    ]
    assert verdicts == [row["compatible"] for row in COMPATIBILITY]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sm_80.ptx", "int32 float32 int64 int64"),
        ("sm_90.cubin", "4 bytes 4 bytes 8 bytes 8 bytes"),
        ("sm_80.abi7.cubin", "4 bytes 4 bytes 8 bytes 8 bytes"),
        ("gfx90a.v5.hsaco", "4 bytes 4 bytes pointer pointer"),
        ("opencl.spv", "int32 float32 pointer pointer"),
        ("nvptx_sm_80.bc", "int32 float32 pointer pointer"),
    ],
)
def test_parameters_are_listed(name, expected):
    (member,) = ol.Image.read(FOLDER / name).members
    assert " ".join(map(str, member.parameters["saxpy"])) == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"// caf\xc3\xa9 .entry no()\n" * 50_000 + b"/* .target sm_1 { */" + text,
        lambda text: text + b"\0",
        lambda text: text + b'.file 1 "a{.cu"\n',
    ],
)
def test_ptx_as_people_save_it(change):
    assert summary(change(sample("sm_80.ptx"))) == summary(sample("sm_80.ptx"))


def test_a_compressed_bundle_of_version_1_with_zlib():
    plain = bundle({"hip-amdgcn-amd-amdhsa-gfx942": sample("gfx942.v6.hsaco")})
    packed = b"CCOB" + struct.pack("<HHI8x", 1, 0, len(plain)) + zlib.compress(plain)
    assert summary(packed + bytes(9) + packed) == summary(sample("gfx942.v6.hsaco")) * 2


def test_an_offload_binary_of_version_2():
    ptx, spirv = sample("sm_80.ptx"), sample("opencl.spv")
    entries = [(0, 152, len(ptx)), (1, 0, 0), (0, 152 + len(ptx), len(spirv))]
    data = b"\x10\xff\x10\xad" + struct.pack("<IQQQ", 2, 152 + len(ptx + spirv), 32, 3)
    data += b"".join(struct.pack("<HHIQQQQ", 0, 0, flags, 0, 0, *at) for flags, *at in entries)
    assert summary(data + ptx + spirv) == summary(ptx) + summary(spirv)


def test_a_static_library_offers_the_device_code_of_its_objects(tmp_path):
    run_tool("gcc", "-c", FOLDER / "src/host.c", "-o", tmp_path / "plain.o")
    objects = [FOLDER / "embed_cuda.o", tmp_path / "plain.o", FOLDER / "embed_hip.o"]
    run_tool("ar", "rcs", tmp_path / "lib.a", *objects)
    assert summary(tmp_path / "lib.a") == summary(objects[0]) + summary(objects[2])


@pytest.mark.parametrize(
    ("names", "arch", "best"),
    [
        (["sm_75.ptx", "sm_80.cubin", "sm_86.cubin"], "sm_89", "cubin sm_86"),
        (["nvptx_sm_80.bc", "sm_75.ptx", "sm_90.ptx", "sm_90.cubin"], "sm_120", "ptx sm_90"),
        (["sm_90.cubin", "sm_90a.cubin"], "sm_90", "cubin sm_90a"),
        (["gfx11-generic.v6.hsaco", "gfx1100.v6.hsaco"], "gfx1100", "hsaco gfx1100"),
        (["amdgcn_gfx90a_xnack-on.bc", "gfx90a.v5.hsaco"], "gfx90a:xnack+", "hsaco gfx90a"),
    ],
)
def test_finished_code_for_the_very_chip_comes_first(names, arch, best):
    image = ol.Image.read(b"".join(write_binary(sample(name), {}, 0) for name in names))
    first = contents_of(image).ranked(*contents_of(image).plugins(), arch)[0][0]
    assert f"{first.kind} {first.arch}" == best


def test_members_that_are_passed_over_are_not_read(tmp_path):
    junk = (2, 90, b"\x28\xb5\x2f\xfd" + bytes(4 << 20), 0x8000, 1 << 29)
    (tmp_path / "big").write_bytes(fatbin(*[junk] * 8, (2, 80, sample("sm_80.cubin"), 0, 0)))
    ol.Image.read(sample("sass_only.fatbin"))
    tracemalloc.start()
    image = ol.Image.read(tmp_path / "big")
    kernels = contents_of(image).ranked(*contents_of(image).plugins(), "sm_86")[0][0].kernels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert kernels == ("add_bias", "saxpy")
    assert peak < 1 << 20
