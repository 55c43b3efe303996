"""Our ctypes layer against HIP's header, and against AMD's newest binding."""

import ctypes
import json
from pathlib import Path

from rocm.bindings import hip

from offload_rocm import api
from standins import build


def test_signatures_are_the_headers(backend_environment):
    backend_environment("rocm")
    flags = (f"-I{build.hip_headers()}", "-D__HIP_PLATFORM_AMD__", "-xc", "-")
    prelude = "#include <hip/hip_runtime_api.h>\n"
    prototypes = build.hip_prototypes(build.gcc("-E", "-P", *flags, source=prelude))
    checks = []
    for name, codes in api.SIGNATURES.items():
        if name in prototypes or not name.endswith("R0600"):  # that one came with ROCm 6
            listed = [p for p in prototypes[name].split(",") if p.strip() not in ("", "void")]
            for parameter, code in zip(listed, codes, strict=True):
                size, variable = api._CODES[code](), parameter.replace("*", " ").split()[-1]
                is_pointer = f"__builtin_classify_type({variable}) == 5"
                condition = f"sizeof {variable} == {len(bytes(size))} && ({is_pointer}) == {int(code == 'p')}"
                checks.append(f'{{ {parameter}; _Static_assert({condition}, "{name}"); }}')
    build.gcc("-fsyntax-only", *flags, source=f"{prelude}void check() {{ {' '.join(checks)} }}")
    assert len(checks) > len(api.SIGNATURES)


def test_constants_are_the_same_in_old_and_new_hip(backend_environment):
    folder = Path(backend_environment("rocm")["STANDIN_FOLDER"])
    header = json.loads((folder / "hip.json").read_text())
    enums = (
        hip.hipError_t,
        hip.hipDeviceAttribute_t,
        hip.hipMemcpyKind,
        hip.hipStreamCaptureMode,
        hip.hipFunction_attribute,
        hip,
    )
    for name, value in api.CONSTANTS.items():
        newest = next(getattr(holder, name) for holder in enums if hasattr(holder, name))
        assert (header[name], int(newest)) == (value, value), name


def test_the_architecture_lies_where_amds_binding_reads_it():
    properties = hip.hipDeviceProp_t()
    memory = (ctypes.c_char * api.PROPERTIES_SIZE).from_address(int(properties))
    memory[api.ARCH_NAME_OFFSET - 1 : api.ARCH_NAME_OFFSET + 7] = b"-gfx90a\0"
    assert properties.c_sizeof() == api.PROPERTIES_SIZE
    assert properties.gcnArchName.rstrip(
        "\0" if isinstance(properties.gcnArchName, str) else b"\0"
    ) in ("gfx90a", b"gfx90a")
