"""Where an image's bytes come from. A large file is mapped, so that only what is used is read."""

import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from offload import system
from offload.errors import BackendError, ImageError, describe, printable
from offload.images.binary import LARGEST_FILE, check_size

_LARGEST_COPIED = 1 << 20


class Origin:
    def __init__(self, path: str | None = None) -> None:
        self.path = path and os.path.abspath(path)
        self.name = "the image" if path is None else printable(path or "''")
        self._mapped: os.stat_result | None = None

    def open(self) -> memoryview:
        with self.reading():
            try:
                # Opening a pipe would otherwise wait for a writer.
                descriptor = os.open(self.path or "", system.READ_WITHOUT_WAITING)
            except (OSError, ValueError) as error:
                raise ImageError(getattr(error, "strerror", None) or str(error)) from None
            try:
                return self._contents(descriptor)
            finally:
                os.close(descriptor)

    def _contents(self, descriptor: int) -> memoryview:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("it is not a plain file; give a file's path, or bytes")
        check_size(status.st_size, LARGEST_FILE, "it")
        if status.st_size <= _LARGEST_COPIED:
            with open(descriptor, "rb", closefd=False) as file:
                return memoryview(file.read(status.st_size))
        self._mapped = status
        return memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Whatever goes wrong inside becomes an ImageError that names the file."""
        try:
            self._check_unchanged()
            yield
        except BackendError:
            raise
        except Exception as error:
            start = f"cannot read {self.name}: "
            if not isinstance(error, ImageError):
                raise ImageError(
                    f"{start}it is corrupted ({printable(describe(error))[:200]})"
                ) from error
            if str(error).startswith(start):
                raise
            raise ImageError(start + printable(str(error))) from None

    def _check_unchanged(self) -> None:
        """Touching a mapping whose file has shrunk would end the process."""
        if (then := self._mapped) is None:
            return
        try:
            now = os.stat(self.path or "")
        except OSError:
            return  # a deleted file's pages stay
        is_edited = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
        if is_edited and os.path.samestat(now, then):
            raise ImageError("it has changed since it was opened; read it again")
