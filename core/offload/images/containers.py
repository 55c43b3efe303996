"""The containers that belong to no vendor, and so are read by the core."""

from collections.abc import Iterator

from offload.images import archive, bundle, offload_binary
from offload.images.member import Part

_READERS = {
    offload_binary.MAGIC: offload_binary.read_binaries,
    bundle.MAGIC: bundle.read_bundles,
    bundle.COMPRESSED_MAGIC: bundle.read_bundles,
    archive.MAGIC: archive.read_archive,
}


def open_container(data: memoryview) -> Iterator[Part] | None:
    """None if it is not one of them."""
    return next((read(data) for m, read in _READERS.items() if data[: len(m)] == m), None)


def is_container_section(name: str) -> bool:
    """Whether a host file's section of this name holds an image, with no plugin's claim."""
    prefix = bundle.MAGIC.decode()  # of the sections that clang's -fgpu-rdc makes
    is_bundled = name.startswith(prefix) and not name.startswith(f"{prefix}host-")
    return is_bundled or name == offload_binary.SECTION
