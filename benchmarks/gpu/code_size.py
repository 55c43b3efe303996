"""Our GPU code, with its checks on, beside nvcc's and clang's for the same C++. It needs no GPU.

python benchmarks/gpu/code_size.py [--targets ...] [KERNEL ...]

Instructions are all that are compiled, with checks, rare paths and callees. Two kinds are left out:
what writes a fault's report, and ptxas's own routines for the rare cases of a division or a root.
The other figures are of the code as it is launched.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent), str(HERE.parents[1] / "examples")]

import numpy as np  # noqa: E402

import kernels  # noqa: E402
import offload as ol  # noqa: E402
from applications import bodies, miniapps  # noqa: E402
from gpu import small_kernels  # noqa: E402
from offload.backend import gpu_abi  # noqa: E402
from offload.backend.formats import elf  # noqa: E402
from offload.backend.target import ENTRY, GridKind  # noqa: E402
from offload.launch.arguments import Arguments  # noqa: E402
from offload.launch.variant import Variant  # noqa: E402
from offload_compiler.api.kernel import definition_of  # noqa: E402
from offload_compiler.api.specialise import Specialiser  # noqa: E402
from offload_compiler.building.targets import find_targets  # noqa: E402
from offload_compiler.gpu.lowering.reports import Reports  # noqa: E402

DEVICE_LIBRARY = HERE.parents[1] / ".tools/rocm-device-libs/lib/amdgcn/bitcode"
PEERS = {
    "sm_90": "nvcc -O3 -cubin -arch=sm_90",
    "gfx90a": "clang -x hip -O3 -S -nogpuinc --offload-device-only --offload-arch=gfx90a "
    f"--gpu-max-threads-per-block=256 --rocm-device-lib-path={DEVICE_LIBRARY}",
}
FAST = {"sm_90": "--use_fast_math", "gfx90a": "-ffast-math -fgpu-flush-denormals-to-zero"}
SASS_SIZE, SASS_NOP = 16, b"\x18\x79"


class Case(NamedTuple):
    function: Callable[..., None]
    arguments: Callable[[], tuple]
    rank: int = 1
    group: tuple[int, ...] | None = None
    math: str = "default"
    source: str = "kernels.cu"


class Figures(NamedTuple):
    instructions: int
    registers: int
    occupancy: int
    """In steps: groups of 256 on a multiprocessor, or wavefronts on a SIMD unit."""
    scratch: int
    spills: int


def all_cases():
    line, plane = np.zeros(99, np.float32), np.zeros((99, 99), np.float32)
    listed = [
        Case(kernels.saxpy.__wrapped__, lambda: (2.0, line, line)),
        Case(kernels.stencil.__wrapped__, lambda: (plane, plane), 2),
        Case(kernels.matmul.__wrapped__, lambda: (plane,) * 3, 2, (16, 16)),
        Case(kernels.nbody.__wrapped__, lambda: (*[line] * 4, plane)),
        Case(kernels.reduction.__wrapped__, lambda: (line, line), 1, (256,)),
        Case(small_kernels.flatten, lambda: (plane, line, 99)),
    ]
    for mode in ("default", "fast"):
        listed += [
            Case(small_kernels.math_loop, lambda: (line, line, 99), math=mode),
            Case(small_kernels.black_scholes, lambda: (*[line] * 4, 0.1, 0.2), math=mode),
            Case(small_kernels.exponential, lambda: (line, line), math=mode),
            Case(small_kernels.power, lambda: (line,) * 3, math=mode),
        ]
    for _, body, make in bodies.ALL.values():
        if body.__module__ == miniapps.__name__:
            shape, arguments = make(np.random.default_rng(0))
            function = bodies.as_kernel(body, len(shape)).__wrapped__
            listed.append(Case(function, lambda a=arguments: a, len(shape), source="miniapps.cu"))
    return {case.function.__name__ + ", fast" * (case.math == "fast"): case for case in listed}


def in_cubin(code, arch):
    target, file = find_targets(arch)[0].target, elf.ElfFile(code)
    figures = {}
    for name, found in target.resources(ol.Image.read(code).members[0]).items():
        number = [file.name(section) for section in file.sections].index(f".text.{name}")
        text = bytearray(file.contents(file.sections[number]))
        for routine, symbol in file.symbols(elf.SHT_SYMTAB):
            if symbol.section == number and "__cuda_sm" in routine:
                text[symbol.value : symbol.value + symbol.size] = SASS_NOP * (symbol.size // 2)
        count = sum(text[at : at + 2] != SASS_NOP for at in range(0, len(text), SASS_SIZE))
        figures[name] = Figures(
            count, found["registers"], found["occupancy"] // 8, found["scratch"], 0
        )
    return figures


def in_amd_assembly(text):
    parts = re.split(r"^(\w+):\s+; @.*$", text, flags=re.MULTILINE)
    functions, figures = dict(zip(parts[1::2], parts[2::2], strict=True)), {}
    for name, body in functions.items():
        if "; Occupancy" in body:
            reached = [name]
            for caller in reached:
                reached += {*re.findall(r"(\w+)@rel32", functions[caller])} & functions.keys() - {
                    *reached
                }
            count = sum(
                len(
                    re.findall(r"^\t[a-z]+_", functions[f].partition(".Lfunc_end")[0], re.MULTILINE)
                )
                for f in reached
            )
            said = (
                re.search(rf"; {label}: (\d+)", body)[1]
                for label in ("TotalNumVgprs", "Occupancy", "ScratchSize")
            )
            figures[name] = Figures(count, *map(int, said), body.count("v_writelane"))
    return figures


def theirs(arch, source, math, folder):
    flags = [*PEERS[arch].split(), *FAST[arch].split() * (math == "fast")]
    subprocess.run([*flags, HERE / source, "-o", made := folder / "peer"], check=True)
    return (
        in_cubin(made.read_bytes(), arch) if arch == "sm_90" else in_amd_assembly(made.read_text())
    )


class Absent:
    """As much of a device as compiling for it takes."""

    def __init__(self, arch):
        self.plugin = find_targets(arch)[0].plugin
        self.context = SimpleNamespace(shares_host_memory=False)
        self.description = SimpleNamespace(arch=arch)


def report_in_one_store(reports, words):
    site = words[0]
    reports.place(reports.hidden(gpu_abi.FAULT), site.type).store(site)


def ours(arch, case, folder):
    kernel, given = ol.kernel(case.function, math=case.math), Arguments(case.function.__name__)
    code, values = case.function.__code__, case.arguments()
    named = zip(code.co_varnames, values if code.co_argcount else [values], strict=False)
    signature = tuple((name, given.add(name, value)) for name, value in named)
    variant = Variant(signature, GridKind(case.rank, case.group, small=True), Absent(arch))
    specialiser = Specialiser(definition_of(kernel))

    def measure():
        text = specialiser.stages(variant, given.values)["assembly"]
        (folder / f"{case.function.__name__}.{arch}.{case.math}.s").write_text(text)
        if arch != "sm_90":
            return in_amd_assembly(text)[ENTRY]
        (ptx := folder / "ours.ptx").write_text(text)
        subprocess.run(["ptxas", f"-arch={arch}", ptx, "-o", folder / "ours"], check=True)
        return in_cubin((folder / "ours").read_bytes(), arch)[ENTRY]

    with mock.patch.object(
        Reports, "report", autospec=True, side_effect=report_in_one_store
    ) as report:
        brief = measure()
    return measure()._replace(instructions=brief.instructions) if report.called else brief


def compare(arch, cases, folder):
    """For each case: our figures, and theirs."""
    builds = {(case.source, case.math) for case in cases.values()}
    peers = {build: theirs(arch, *build, folder) for build in builds}
    return {
        name: (ours(arch, case, folder), peers[case.source, case.math][case.function.__name__])
        for name, case in cases.items()
    }


def mean_ratio(compared):
    return statistics.geometric_mean(a.instructions / b.instructions for a, b in compared.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="KERNEL")
    parser.add_argument("--targets", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for our assembly")
    options = parser.parse_args()
    cases = {
        n: c
        for n, c in all_cases().items()
        if not options.names or c.function.__name__ in options.names
    }
    with tempfile.TemporaryDirectory() as folder:
        columns = {
            arch: compare(arch, cases, options.keep or Path(folder)) for arch in options.targets
        }
    print(
        "| kernel |",
        *(f"{arch}: instructions | registers | occupancy | scratch |" for arch in columns),
    )
    print("|---" * (1 + 4 * len(columns)) + "|")
    for name in cases:
        cells = []
        for compared in columns.values():
            cells += [f"{a}/{b}" for a, b in zip(*compared[name], strict=True)]
            spills = cells.pop()
            cells[-1] += f", spills {spills}" * (spills != "0/0")
        print(f"| {name} |", *(f"{cell} |" for cell in cells))
    print("| geometric mean |", *(f"{mean_ratio(c):.2f} | | | |" for c in columns.values()))


if __name__ == "__main__":
    main()
