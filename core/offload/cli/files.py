"""The files of commands: Python that they import, and output, written whole or not at all."""

import contextlib
import importlib.util
import os
import sys
import traceback
import types

from offload.errors import OffloadError, UsageError, describe


def import_file(path: str) -> types.ModuleType:
    """As a module of its own name, beside which its imports are found."""
    name = os.path.splitext(os.path.basename(path))[0]
    spec = importlib.util.spec_from_file_location(name, os.path.abspath(path))
    if spec is None or spec.loader is None or not os.path.isfile(path):
        raise UsageError(f"{path} is not a Python file; give the path of one")
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # so that --json stays JSON
            spec.loader.exec_module(module)
    except OffloadError:
        raise
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == spec.origin
        ]
        raise UsageError(
            f"importing {path}{f':{lines[-1]}' if lines else ''} raised {describe(error)}"
        ) from None
    return module


def write_whole(path: str, data: bytes) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"cannot write {path}: it is not a plain file")
    partial = f"{os.path.realpath(path)}.{os.urandom(4).hex()}.partial"
    try:
        with open(partial, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, os.path.realpath(path))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)
