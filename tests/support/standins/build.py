"""Makes the stand-in libraries from the vendors' headers."""

import importlib.util
import json
import os
import re
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parents[2] / ".tools"

FORWARD = """
#include <stdint.h>
#include <string.h>
extern int PyGILState_Ensure(void), PyRun_SimpleStringFlags(const char *, void *);
extern int Py_IsInitialized(void);
extern void PyGILState_Release(int);
int (*standin_handler)(const char *, const uint64_t *, int);
static int forward(const char *name, const uint64_t *args, int count) {
  if (!Py_IsInitialized()) return 4; /* deinitialised */
  if (!standin_handler) {
    int state = PyGILState_Ensure();
    PyRun_SimpleStringFlags("__import__('importlib').import_module('standins.%s')", 0);
    PyGILState_Release(state);
  }
  return standin_handler ? standin_handler(name, args, count) : 999;
}
"""
LOOK_UP = """
CUresult cuGetProcAddress_v2(const char *symbol, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status) {
  int best = 0;
  *function = 0;
  for (unsigned n = 0; n < sizeof table / sizeof *table; n++)
    if (!strcmp(table[n].name, symbol) && table[n].version <= version && table[n].version > best)
      best = table[n].version, *function = table[n].function;
  if (status) *status = best ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}
"""
HIP_EXTRAS = """
const char *hipGetErrorName(hipError_t error) {
  const char *text;
  forward("errorName", (uint64_t[]){error, (uint64_t)&text}, 2);
  return text;
}
const char *hipGetErrorString(hipError_t error) { return hipGetErrorName(error); }
#ifndef hipGetDeviceProperties /* a header from before ROCm 6 */
hipError_t hipGetDevicePropertiesR0600(void *properties, int device) {
  return forward("hipGetDevicePropertiesR0600", (uint64_t[]){(uint64_t)properties, device}, 2);
}
#endif
"""
HIP_COOPERATIVE = """
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t f, unsigned gridDimX, unsigned gridDimY,
  unsigned gridDimZ, unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
  unsigned sharedMemBytes, hipStream_t stream, void **kernelParams);
"""
"""For a header that is too old to have it."""


def cuda_headers():
    spec = importlib.util.find_spec("nvidia")
    roots = [Path(place) for place in spec.submodule_search_locations] if spec else []
    found = [header for root in roots for header in root.glob("*/include/cudaTypedefs.h")]
    return found[0].parent if found else None


def hip_headers():
    roots = (os.environ.get("ROCM_PATH", "/opt/rocm"), TOOLS / "hip/usr", "/usr")
    folders = (Path(root, "include") for root in roots)
    return next((f for f in folders if (f / "hip/hip_runtime_api.h").exists()), None)


def gcc(*words, source=None):
    result = subprocess.run(["gcc", *map(str, words)], input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[:4000]
    return result.stdout


def _definition(result, symbol, name, parameters):
    listed = [p for p in map(str.strip, parameters.split(",")) if p not in ("", "void")]
    names = [re.findall(r"\w+", p.partition("[")[0])[-1] for p in listed]
    # A struct by value does not fit a word, and no call that is modelled takes one.
    words = "".join(f"word(&{n}, sizeof {n}), " for n in names)
    body = f'return forward("{name}", (uint64_t[]){{{words}0}}, {len(names)});'
    return f"{result} {symbol}({parameters}) {{ {body} }}\n"


def _library(folder, file, module, prelude, flags, definitions):
    """Also writes the header's enumerators and flags, for the model."""
    text = gcc("-E", "-dD", "-P", *flags, "-xc", "-", source=prelude)
    enums = " ".join(re.findall(r"enum\s*\w*\s*\{(.*?)\}", re.sub(r"#.*", "", text), re.DOTALL))
    names = set(re.findall(r"(?:^|,| )\s*((?:CU|hip|HIP_)\w+)", enums))
    names |= set(re.findall(r"#define ((?:CU_|hip)\w+) +(?:0x[\da-fA-F]+|\d+)\n", text))
    prints = "".join(f'printf("{name} %lld\\n", (long long){name});' for name in names)
    program = f"{prelude}#include <stdio.h>\nint main() {{ {prints} }}"
    gcc("-w", *flags, "-xc", "-", "-o", folder / "constants", source=program)
    lines = subprocess.check_output([folder / "constants"], text=True).splitlines()
    values = {name: int(value) for name, value in map(str.split, lines)}
    (folder / f"{module}.json").write_text(json.dumps(values))
    word = "static uint64_t word(const void *p, size_t n) { uint64_t w = 0; "
    word += "memcpy(&w, p, n < 8 ? n : 8); return w; }\n"
    source = prelude + FORWARD % module + word + definitions(re.sub(r"#.*", "", text))
    shared = ("-shared", "-fPIC", "-Wno-deprecated-declarations", f"-Wl,-Bsymbolic,-soname,{file}")
    gcc(*shared, *flags, "-xc", "-", "-o", folder / file, source=source)


def _cuda_definitions(text):
    parts, table, aliases = [], [], set()
    for symbol, parameters in re.findall(r"CUresult\s+(cu\w+)\s*\(([^()]*)\)\s*;", text):
        if not symbol.startswith("cuGetProcAddress"):
            parts.append(_definition("CUresult", symbol, re.sub(r"_v\d$", "", symbol), parameters))
        # PyCUDA is built for CUDA 12, and links to names that 13's header has replaced.
        for older in re.sub(r"_v\d$", "", symbol), re.sub(r"_v\d$", "_v2", symbol):
            if (
                not re.search(rf"\b{older}\(", text)
                and older not in aliases
                and "Proc" not in older
            ):
                aliases.add(older)
                parts.append(f'__asm__(".globl {older}; .set {older}, {symbol}");')
    typedefs = re.findall(r"CUresult\s*\(\s*\*PFN_(cu\w+)_v(\d+)\)\s*\(([^()]*)\)", text)
    modelled = (HERE / "cuda.py").read_text()
    for name, version, parameters in typedefs:
        if f"def {name}(" in modelled:
            parts.append("static " + _definition("CUresult", f"{name}_{version}", name, parameters))
            table.append(f'{{"{name}", {version}, {name}_{version}}},')
    kind = "static struct { const char *name; int version; void *function; }"
    return "".join(parts) + f"{kind} table[] = {{{''.join(table)}}};" + LOOK_UP


def hip_prototypes(text):
    return dict(re.findall(r"hipError_t\s+(hip\w+)\s*\(([^()]*)\)\s*;", HIP_COOPERATIVE + text))


def _hip_definitions(text):
    modelled = (HERE / "hip.py").read_text()
    wanted = {n: p for n, p in hip_prototypes(text).items() if f"def {n}(" in modelled}
    return "".join(_definition("hipError_t", n, n, p) for n, p in wanted.items()) + HIP_EXTRAS


def build(folder, backend):
    """Returns the environment under which a new Python finds that backend's stand-in."""
    folder.mkdir(parents=True, exist_ok=True)
    machine = ("-O2", "-shared", "-fPIC", "-fcf-protection=none", "-Wl,-soname,libmachine.so")
    gcc(*machine, HERE / "machine.c", "-o", folder / "libmachine.so")
    if backend == "cuda":
        prelude = "#include <cuda.h>\n#include <cudaTypedefs.h>\n"
        prelude += "CUresult cuProfilerStart(void); CUresult cuProfilerStop(void); CUresult cuProfilerInitialize(void);\n"  # for PyCUDA
        _library(
            folder, "libcuda.so.1", "cuda", prelude, [f"-I{cuda_headers()}"], _cuda_definitions
        )
    else:
        flags = [f"-I{hip_headers()}", "-D__HIP_PLATFORM_AMD__"]
        prelude = "#include <hip/hip_runtime_api.h>\n"
        _library(folder, "libamdhip64.so", "hip", prelude, flags, _hip_definitions)
    return {
        "LD_LIBRARY_PATH": str(folder),
        "PYTHONPATH": str(HERE.parent),
        "STANDIN_FOLDER": str(folder),
        "OFFLOAD_DUMP": str(folder / "dump"),
        "OFFLOAD_CACHE": str(folder / "cache"),
    }
