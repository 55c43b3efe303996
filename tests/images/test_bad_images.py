import os
import random
import struct
import sys

import pytest
from backports import zstd

import offload as ol
from offload.images.demangle import demangle
from offload.images.offload_binary import write_binary
from sample_images import EXPECTED, bundle, fatbin, sample

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))


def read_whole(source):
    image = ol.Image.read(source)
    verdicts = [image.runs_on(arch) for arch in ("sm_90", "gfx90a:xnack+", "spirv64")]
    return verdicts, [(member.kernels, len(member.data)) for member in image.members]


def mutate(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice((1, 1, 2, 8))):
        # Headers lie at the start, and ELF's tables at the end.
        at = chance.choice((chance.randrange(128), -chance.randrange(900), chance.getrandbits(30)))
        at %= len(data)
        change = chance.choice((chance.randbytes(1), bytes(8), b"\xff" * 8, b"\xff\xff\xff\x3f"))
        data[at : at + chance.choice((len(change), len(change), 0, 16))] = change
    return bytes(data)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_damaged_image_raises_nothing_but_image_error(name):
    chance, refused = random.Random(name), 0
    for _ in range(ROUNDS):
        try:
            read_whole(mutate(sample(name), chance))
        except ol.ImageError:
            refused += 1
    assert refused


@pytest.mark.parametrize("name", EXPECTED)
def test_a_truncated_image_is_refused_by_name(name, tmp_path):
    for share in (0.01, 0.3, 0.5, 0.9):
        (tmp_path / name).write_bytes(sample(name)[: int(len(sample(name)) * share)])
        with pytest.raises(ol.ImageError, match=f"cannot read .*{name}: "):
            read_whole(tmp_path / name)


def nested(depth):
    return write_binary(nested(depth - 1), {}, 0) if depth else sample("sm_80.ptx")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is empty"),
        (b"hello there", "no installed plugin knows its format"),
        (b".version 8.0\n", ".target"),
        (nested(6), "nest deeper than 4"),
        (bundle({}), "no device code"),
        (b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", 1 << 60), "which is the limit"),
        (b"CCOB" + struct.pack("<HHQQ8x", 3, 1, 32, 1 << 40), "over the limit of 8 GiB"),
        (b"CCOB" + struct.pack("<HH", 9, 1), "version 9"),
        (fatbin((2, 80, b"1234", 0x8000, 1 << 40)), "over the limit of 1 GiB"),
        (fatbin((2, 80, b"1234", 0x2000, 1 << 29)), "LZ4 data is corrupted"),
        (fatbin((2, 80, zstd.compress(bytes(1 << 24)), 0x8000, 99)), "longer than declared"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_fault_is_named(data, message):
    with pytest.raises(ol.ImageError, match=message):
        read_whole(data)


def test_only_plain_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(ol.ImageError, match="not a plain file"):
            ol.Image.read(path)
    with pytest.raises(ol.ImageError, match=r"missing\.ptx: No such file"):
        ol.load(tmp_path / "missing.ptx")


def test_a_large_file_that_shrinks_is_noticed(tmp_path):
    (tmp_path / "big").write_bytes(fatbin((1, 80, sample("sm_80.ptx") + bytes(2 << 20), 0, 0)))
    (member,) = ol.Image.read(tmp_path / "big").members
    (tmp_path / "big").write_bytes(b"")
    with pytest.raises(ol.ImageError, match="has changed"):
        member.kernels


def test_names_cannot_steer_the_terminal(command, tmp_path):
    (tmp_path / "odd").write_bytes(sample("opencl.spv").replace(b"saxpy", b"\x1b[2Jx"))
    output = command("-m", "offload", "inspect", "odd", "--kernels").stdout
    assert "\\x1b[2Jx" in output
    assert "\x1b" not in output


@pytest.mark.skipif(sys.platform != "linux", reason="needs GCC's C++ runtime")
def test_a_name_that_expands_without_bound_is_left_as_it_is():
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    bomb = "_Z1f1AIiiE" + "".join(f"S_IS{d}_S{d}_E" for d in digits)
    assert demangle(["_Z1gi", bomb]) == {"_Z1gi": "g(int)", bomb: bomb}
