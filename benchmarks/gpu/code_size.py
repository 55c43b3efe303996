"""Our GPU code beside nvcc's and clang's for the same C++. It needs those two, and no GPU.

python benchmarks/gpu/code_size.py
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import offload as ol
from offload.backend.formats import elf
from offload_compiler.building.targets import find_targets

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "examples"))

import kernels  # noqa: E402

NAMES = ("saxpy", "stencil", "matmul", "reduction", "nbody")
GROUPS = {"matmul": (16, 16), "reduction": 256}
PEERS = {
    "sm_90": "nvcc -O3 -cubin -arch=sm_90",
    "gfx90a": "clang -x hip -O3 -nogpulib -nogpuinc --offload-device-only --no-gpu-bundle-output "
    "--offload-arch=gfx90a -fatomic-fine-grained-memory -fatomic-remote-memory",
}
SASS_SIZE, SASS_NOP = 16, b"\x18\x79"


def count_instructions(member, name, folder):
    """Without the padding at the end."""
    if member.kind == "cubin":
        file = elf.ElfFile(member.data)
        code = next(file.contents(s) for s in file.sections if file.name(s) == f".text.{name}")
        return sum(code[at : at + 2] != SASS_NOP for at in range(0, len(code), SASS_SIZE))
    (folder / "code").write_bytes(member.data)
    words = ["llvm-objdump", f"--disassemble-symbols={name}", folder / "code"]
    listing = subprocess.check_output(words, text=True)
    return len(re.findall(r"^\t\w", listing[: listing.rindex("s_endpgm") + 1], re.MULTILINE))


def measure(image, arch, folder):
    member = ol.Image.read(image).members[0]
    found = find_targets(arch)[0].target.resources(member)
    return {n: found[n] | {"instructions": count_instructions(member, n, folder)} for n in NAMES}


def compare(arch, folder):
    """For the peer, ours unchecked and ours checked: each kernel's figures."""
    subprocess.run([*PEERS[arch].split(), HERE / "kernels.cu", "-o", folder / "peer"], check=True)
    images = [(folder / "peer").read_bytes()]
    for checked in (False, True):
        built = [ol.kernel(getattr(kernels, name).__wrapped__, checked=checked) for name in NAMES]
        images.append(ol.build(built, [arch], groups=GROUPS))
    return [measure(image, arch, folder) for image in images]


def main():
    print("| kernel | target | registers | instructions | occupancy | scratch |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for arch in PEERS:
            columns = compare(arch, Path(folder))
            for name in NAMES:
                keys = ("registers", "instructions", "occupancy", "scratch")
                cells = (" / ".join(str(column[name][key]) for column in columns) for key in keys)
                print(f"| {name} | {arch} |", *(f"{cell} |" for cell in cells))


if __name__ == "__main__":
    main()
