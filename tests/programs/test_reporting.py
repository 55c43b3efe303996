import json
import math
import re
import subprocess

import pytest

import kernels
import offload as ol
from offload_compiler.building.report import report_kernels
from offload_rocm.target import RocmTarget
from sample_images import FOLDER
from tools import find_tool

Vector = ol.Array1D[ol.f64]
HAS_FALLBACK = False


def heavy(x, i):
    """Keeps forty sums alive at once."""
    sums = ol.private(40, ol.f64)
    for k in range(40):
        sums[k] = x[i + k]
    for round in range(len(x)):
        for k in range(40):
            sums[k] = sums[k] * sums[(k + 7) % 40] + math.sqrt(x[round])
    total = 0.0
    for k in range(40):
        total += sums[k]
    return total


def large(value, k):
    return math.sin(value * k) + math.erfc(value + k) * math.tanh(value) + value**k


def plain(x: Vector, slow: bool):
    x[ol.global_id()] += 1


def folded(x: Vector, slow: bool):
    if HAS_FALLBACK:
        x[ol.global_id()] = heavy(x, ol.global_id())
    x[ol.global_id()] += 1


def at_run_time(x: Vector, slow: bool):
    if slow:
        x[ol.global_id()] = heavy(x, ol.global_id())
    x[ol.global_id()] += 1


def once(x: Vector):
    x[0] = large(x[0], 3.5)


def twenty(x: Vector):
    v = large(large(large(large(large(x[0], 3.5), 4.5), 5.5), 6.5), 7.5)
    v = large(large(large(large(large(v, 8.5), 9.5), 10.5), 11.5), 12.5)
    v = large(large(large(large(large(v, 13.5), 14.5), 15.5), 16.5), 17.5)
    x[0] = large(large(large(large(large(v, 18.5), 19.5), 20.5), 21.5), 22.5)


def row(function, target="gfx90a"):
    (found,) = report_kernels(ol.kernel(function, checked=False), [target], {}, {})
    return found


def test_a_call_that_can_never_run_costs_nothing():
    assert row(folded) == row(plain) | {"kernel": "folded"}


def test_a_call_that_may_run_is_named_as_the_cause():
    found, light = row(at_run_time), row(plain)
    cause = found["causes"][0]
    assert found["registers"] > 4 * light["registers"]
    assert (cause["function"], cause["line"]) == ("heavy", at_run_time.__code__.co_firstlineno + 2)
    assert cause["without"]["occupancy"] == light["occupancy"] > found["occupancy"]


@pytest.mark.parametrize(("target", "kind"), [("gfx90a", "hsaco"), ("sm_90", "ptx")])
def test_a_large_helper_is_not_copied_twenty_times(target, kind):
    def size(function):
        members = ol.Image.read(ol.build(ol.kernel(function), target)).members
        return next(len(member.data) for member in members if member.kind == kind)

    assert size(twenty) < 2.5 * size(once)


def test_each_call_that_is_not_inlined_is_reported():
    found = row(twenty)
    assert not found["leaf"]
    calls = [call for call in found["not_inlined"] if call["function"] == "large"]
    assert len(calls) == 20
    assert all(call["cost"] > call["threshold"] for call in calls)
    assert {call["line"] - twenty.__code__.co_firstlineno for call in calls} == {1, 2, 3, 4}


def everything():
    return [
        *(k for k in vars(kernels).values() if isinstance(k, ol.Kernel)),
        *map(ol.kernel, (at_run_time, once)),
    ]


def test_nvidias_figures_are_ptxass(tmp_path):
    member = next(
        m for m in ol.Image.read(ol.build(everything(), "sm_90")).members if m.kind == "ptx"
    )
    (tmp_path / "k.ptx").write_bytes(member.data)
    words = [find_tool("ptxas"), "-v", "-arch=sm_90", "k.ptx", "-o", "k.cubin"]
    log = subprocess.check_output(words, stderr=subprocess.STDOUT, text=True, cwd=tmp_path)
    for found in report_kernels(everything(), ["sm_90"], {}, {}):
        said = log.split(f"entry function '{found['kernel']}'")[1].split("entry function")[0]
        assert f"Used {found['registers']} registers" in said
        assert int((re.findall(r"(\d+) bytes smem", said) or [0])[0]) == found["shared"]
        assert (
            int((re.findall(r"(\d+) bytes cumulative stack", said) or [0])[0]) == found["scratch"]
        )


@pytest.mark.parametrize(
    "arch", ["gfx908", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx12-generic"]
)
def test_amds_figures_are_llvms(arch, monkeypatch, tmp_path):
    monkeypatch.setenv("OFFLOAD_DUMP", str(tmp_path))
    member = ol.Image.read(ol.build(everything(), arch, groups={"matmul": (16, 16)})).members[0]
    (listing,) = (path.read_text() for path in tmp_path.glob("*.s"))
    for name, found in RocmTarget(arch).resources(member).items():
        said = listing.split(f".amdhsa_kernel {name}\n")[1]
        for key, label in [
            ("occupancy", "Occupancy"),
            ("scratch", "ScratchSize"),
            ("sgprs", "TotalNumSgprs"),
        ]:
            assert int(re.search(rf"; {label}: (\d+)", said)[1]) == found[key], (name, key)


def test_float64_that_no_array_holds_is_flagged():
    def stray(x: ol.Array1D[ol.f32], a: float):
        x[0] *= a
        x[1] *= ol.global_id() * a + 1

    assert row(stray)["float64_lines"] == [f"test_reporting.py:{stray.__code__.co_firstlineno + 2}"]
    assert row(plain)["float64_lines"] == []


def test_the_host_names_the_lines_that_gather():
    def shuffle(x: ol.Array1D[ol.f32], order: ol.Array1D[ol.i32]):
        value = math.exp(x[order[ol.global_id()]])
        ol.atomic_add(x, ol.global_id(), value)

    found, first = row(shuffle, "host"), shuffle.__code__.co_firstlineno
    assert found["vector_width"] > 1
    assert (found["gathers"], found["by_lane"]) == (
        [f"test_reporting.py:{first + 1}"],
        [f"test_reporting.py:{first + 2}"],
    )


def test_the_command_checks_foreign_images(command):
    report = ("-m", "offload", "report", FOLDER / "multi.offload")
    rows = json.loads(
        command(*report, "--json", "--max-scratch", 0, "--min-occupancy", "50%").stdout
    )["kernels"]
    assert {r["target"]: r.get("occupancy") for r in rows} == {
        "sm_80": 64,
        "gfx90a:xnack+": 8,
        "x86_64": None,
    }
    assert "occupancy 8, below 9" in command(*report, "--min-occupancy", 9, status=1).stderr
