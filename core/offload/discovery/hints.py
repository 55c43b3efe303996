"""The core's one mention of vendors: what to tell a user whose backend is not installed."""

from typing import NamedTuple


class KnownBackend(NamedTuple):
    name: str
    vendor: str
    aliases: tuple[str, ...]
    claims: dict[str, str]
    """Each with the kind of code that it stands for."""
    targets: tuple[str, ...]
    """How the names of its architectures start."""

    @property
    def advice(self) -> str:
        return (
            f"{self.vendor} code needs the offload-{self.name} plugin; install the {self.name} "
            f'extra, with pip install ".[{self.name}]" in a clone of offload'
        )


KNOWN_BACKENDS = (
    KnownBackend(
        "cuda",
        "NVIDIA",
        (),
        {
            "elf.190": "cubin",
            "magic.50ed55ba": "fatbin",
            "text..version": "ptx",
            "section..nv_fatbin": "fatbin",
            "section.__nv_relfatbin": "fatbin",
            "triple.nvptx64": "bitcode",
        },
        ("sm_",),
    ),
    KnownBackend(
        "rocm",
        "AMD",
        ("hip",),
        {"elf.224": "hsaco", "section..hip_fatbin": "bundle", "triple.amdgcn": "bitcode"},
        ("gfx",),
    ),
    KnownBackend(
        "opencl", "SPIR-V", (), {"magic.03022307": "spirv", "triple.spirv64": "bitcode"}, ("spirv",)
    ),
    KnownBackend("vulkan", "Vulkan", (), {"spirv.shader": "spirv"}, ("vulkan",)),
)
BY_NAME = {name: known for known in KNOWN_BACKENDS for name in (known.name, *known.aliases)}
BY_CLAIM = {claim: known for known in KNOWN_BACKENDS for claim in known.claims}


def backend_for_target(arch: str) -> KnownBackend | None:
    return next((known for known in KNOWN_BACKENDS if arch.startswith(known.targets)), None)
