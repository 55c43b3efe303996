"""What GCC's `-foffload` embeds."""

import json
import subprocess

import pytest

import offload as ol
from tools import missing

SOURCE = """
void scale(int n, float *x) {
#pragma omp target teams distribute parallel for map(tofrom: x[0:n])
  for (int i = 0; i < n; i++) x[i] *= 2;
}
void twice(float *x) { *x *= 2; }
"""
FLAGS = """-O2 -fopenmp -fcf-protection=none -fno-stack-protector -shared -fPIC -s
    -foffload=nvptx-none,amdgcn-amdhsa -foffload-options=nvptx-none=-Wa,--no-verify
    -foffload-options=amdgcn-amdhsa=-march=gfx906 -xc - -o"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("gcc") / "k.so"
    done = subprocess.run(
        ["gcc", *FLAGS.split(), path], input=SOURCE, text=True, capture_output=True
    )
    return missing(f"GCC's offloading ({done.stderr})") if done.returncode else path


def test_its_kernels_are_listed_but_run_nowhere(library):
    image = ol.Image.read(library)
    kernels = {(member.kind, name) for member in image.members for name in member.kernels}
    assert {("host", "scale"), ("ptx", "scale$_omp_fn$0"), ("hsaco", "scale._omp_fn.0")} <= kernels
    assert not any(map(image.runs_on, ("sm_90", "gfx906:xnack-")))


def test_its_host_code_still_runs_and_loads_no_other_backend(library, python):
    python(f"""
        import numpy as np
        ol.load({str(library)!r})["twice"].over(1)(x := np.ones(1, np.float32))
        assert x[0] == 2 and not imported("offload_cuda", "offload_rocm")
    """)


def test_a_refusal_says_why(library):
    with pytest.raises(ol.NoDeviceError, match=r"(?s)cuda .*libgomp.*rocm .*libgomp"):
        ol.load(library, on="gpu")


def test_the_report_says_that_its_kernels_call_the_runtime(library, command):
    printed = command("-m", "offload", "report", library, "-t", "sm_90", "gfx906", "--json").stdout
    rows = [row for row in json.loads(printed)["kernels"] if "omp_fn" in row["kernel"]]
    assert [(row["target"], row["leaf"], "occupancy" in row) for row in rows] == [
        ("sm_90", False, False),
        ("gfx906:xnack-", False, True),
    ]
