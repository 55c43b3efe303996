"""The core's one mention of vendors: what to tell a user whose backend is not installed."""

from collections.abc import Container
from typing import NamedTuple


class KnownBackend(NamedTuple):
    name: str
    vendor: str
    aliases: tuple[str, ...]
    claims: tuple[str, ...]

    @property
    def advice(self) -> str:
        return f"{self.vendor} devices need the offload-{self.name} plugin"


KNOWN_BACKENDS = (
    KnownBackend(
        "cuda", "NVIDIA", (), ("elf.190", "magic.50ed55ba", "text..version", "section..nv_fatbin")
    ),
    KnownBackend("rocm", "AMD", ("hip",), ("elf.224", "section..hip_fatbin")),
    KnownBackend("opencl", "OpenCL", (), ("magic.03022307",)),
)
BY_NAME = {name: known for known in KNOWN_BACKENDS for name in (known.name, *known.aliases)}


def backend_for(claims: Container[str]) -> KnownBackend | None:
    return next((k for k in KNOWN_BACKENDS if any(claim in claims for claim in k.claims)), None)
