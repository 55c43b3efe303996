"""The folder of compiled code. Whatever goes wrong here, the worst result is a new compilation."""

import contextlib
import functools
import hashlib
import importlib.util
import json
import os
import struct
import sys
import warnings
from typing import Any, NamedTuple

from offload import system
from offload.errors import BackendError

SIZE_LIMIT = 512 << 20
SUFFIX = ".kernel"
PARTIAL_SUFFIX = SUFFIX + "-partial"

_MAGIC = b"offload\x01"  # the last byte is the format's version
_HEADER = struct.Struct("<8s32sI")  # magic, checksum, size of the metadata
_WRITES_PER_TRIM = 64


class Entry(NamedTuple):
    code: bytes
    metadata: dict[str, Any]


class Cache:
    def __init__(self, folder: str, size_limit: int = SIZE_LIMIT) -> None:
        self.folder = folder
        self.size_limit = size_limit
        self._writes = 0

    def get(self, key: str) -> Entry | None:
        path = self._path(key)
        try:
            with open(path, "rb") as file:
                if not system.may_be_private(os.fstat(file.fileno())):  # we will run it
                    return None
                data = file.read()
            magic, checksum, metadata_size = _HEADER.unpack_from(data)
        except (OSError, struct.error):
            return None
        body = data[_HEADER.size :]
        if magic != _MAGIC or checksum != _checksum(
            key, body[:metadata_size], body[metadata_size:]
        ):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # trimming drops what has gone unused the longest
        return Entry(body[metadata_size:], json.loads(body[:metadata_size]))

    def put(self, key: str, entry: Entry) -> None:
        metadata = json.dumps(entry.metadata).encode()
        header = _HEADER.pack(_MAGIC, _checksum(key, metadata, entry.code), len(metadata))
        partial = os.path.join(self.folder, os.urandom(16).hex() + PARTIAL_SUFFIX)
        try:
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(header + metadata + entry.code)
            os.replace(partial, self._path(key))
        except OSError as error:
            with contextlib.suppress(OSError):
                os.unlink(partial)
            if self.get(key) is None:  # Windows cannot replace what another process is reading
                _warn_unwritable(self.folder, error.strerror)
            return
        if self._writes % _WRITES_PER_TRIM == 0:
            self._trim()
        self._writes += 1

    def files(self) -> dict[str, os.stat_result]:
        """Our own files, by path. The folder may hold others, which are never touched."""
        found = {}
        with contextlib.suppress(OSError), os.scandir(self.folder) as listing:
            for item in listing:
                if item.name.endswith((SUFFIX, PARTIAL_SUFFIX)):
                    with contextlib.suppress(OSError):  # another process may be trimming
                        found[item.path] = item.stat()
        return found

    def clear(self) -> None:
        for path in self.files():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)

    def _trim(self) -> None:
        total = 0
        for path, status in sorted(self.files().items(), key=lambda item: -item[1].st_mtime_ns):
            total += status.st_size
            if total > self.size_limit:
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def _path(self, key: str) -> str:
        return os.path.join(self.folder, hashlib.sha256(key.encode()).hexdigest()[:40] + SUFFIX)


@functools.cache
def cache_in(folder: str) -> Cache:
    return Cache(folder)


@functools.cache
def package_fingerprint(package: str) -> str:
    """For keys: all of a package's source, so that a development version is never stale either."""
    digest = hashlib.sha256(f"{sys.version} {sys.flags.optimize}".encode())
    for folder, subfolders, names in os.walk(folder_of(package)):
        subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
        for name in sorted(names):
            if name.endswith((".py", ".pyc")):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    digest.update(file.read())
    return digest.hexdigest()


def folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise BackendError(f"{package} is not installed; install offload with its dependencies")
    return os.path.dirname(spec.origin)


def _checksum(key: str, metadata: bytes, code: bytes) -> bytes:
    digest = hashlib.sha256(b"\0".join([key.encode(), metadata, code])).digest()
    return hashlib.sha256(system.secret() + digest).digest()


@functools.cache
def _warn_unwritable(folder: str, reason: str | None) -> None:
    warnings.warn(
        f"cannot write to the kernel cache {folder} ({reason}), so each process compiles again; "
        "set OFFLOAD_CACHE to a folder of your own",
        RuntimeWarning,
        stacklevel=2,
    )
