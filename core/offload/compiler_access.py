"""How the runtime reaches the compiler, which is built on it and which it runs without.

The public names and an Array's operations are the only calls that go upwards. They go by name, at
their first use, so that a program which only runs images never loads the compiler.
"""

from typing import Any

from offload.errors import CompilerMissingError


def compiler_module(name: str, purpose: str = "this operation") -> Any:
    """`name` is relative to `offload_compiler`. The error for its absence tells the `purpose`."""
    try:
        return __import__(f"offload_compiler.{name}", fromlist=["*"])
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in ("offload_compiler", "llvmlite"):
            raise
        raise CompilerMissingError(
            f"{purpose} needs the kernel compiler, and the package {package} is missing; "
            "install offload whole, with its dependencies. Images load and run without it"
        ) from None
