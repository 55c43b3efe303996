"""What identifies this compiler in the cache's keys."""

import functools
import hashlib
import os

from offload.cache import folder_of, package_fingerprint


@functools.cache
def compiler_version() -> str:
    """LLVM's version is read from llvmlite's files, since importing it is slow."""
    with open(os.path.join(folder_of("llvmlite"), "_version.py"), "rb") as file:
        llvm = hashlib.sha256(file.read()).hexdigest()
    return f"{package_fingerprint('offload')} {package_fingerprint('offload_compiler')} {llvm}"
