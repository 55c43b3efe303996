"""Write a kernel once in Python, and run it on any backend that is installed.

Each name is imported at its first use, so `import offload` costs next to nothing. Type checkers
read `__init__.pyi`.
"""

import os as _os

__version__ = "0.2.0+src"

_EXPORTS = {
    "offload.errors": (
        "BackendError CompileError GradientError ImageError LaunchError NoDeviceError "
        "OffloadError OutOfMemoryError"
    ),
    "offload_compiler.algorithms.reduce": "argmax argmin max min reduce sum",
    "offload_compiler.algorithms.scan": "cumsum scan",
    "offload_compiler.algorithms.sort": "argsort sort",
    "offload_compiler.algorithms.select": "compress nonzero",
    "offload_compiler.algorithms.histogram": "histogram",
    "offload_compiler.algorithms.elementwise.derivative": "derivative",
    "offload_compiler.algorithms.elementwise.ufunc": "elementwise",
    "offload_compiler.api.bits": "bitcast fma leading_zeros popcount trailing_zeros",
    "offload_compiler.api.custom_rules": "custom_vjp stop_gradient",
    "offload_compiler.api.intrinsics": (
        "atomic_add atomic_and atomic_cas atomic_exchange atomic_max atomic_min atomic_or "
        "atomic_xor ballot barrier fence global_id global_size group_count group_id group_max "
        "group_min group_scan group_size group_sort group_sum host_call lane_id local_id private "
        "shared shuffle subgroup_size"
    ),
    "offload_compiler.api.kernel": "Kernel function kernel",
    "offload_compiler.api.random": "philox random_normal random_uniform",
    "offload_compiler.api.types": (
        "Array1D Array2D Array3D Array4D c64 c128 f16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64"
    ),
    "offload_compiler.building.build": "build",
    "offload_compiler.gradients.functions": "grad jvp value_and_grad vjp",
    "offload_compiler.jit.function": "jit",
    "offload_compiler.jit.loops": "prange",
    "offload_tools.profile.recording": "Profile profile",
    "offload.programs.program": "Program load",
    "offload.runtime.array": "Array",
    "offload.runtime.device": "Device",
    "offload.runtime.graph": "Graph",
    "offload.discovery.image": "Image",
    "offload.runtime.lifecycle": "ALL init shutdown",
    "offload.runtime.owners": "owner_of",
    "offload.runtime.platform": "Platform platforms",
    "offload.runtime.queue": "Event Queue",
    "offload.runtime.selection": "device devices",
}
_PACKAGES = ("mpi", "streams")
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}

# A star import must not hide Python's own min, max and sum.
__all__ = sorted(_MODULE_OF.keys() - {"max", "min", "sum"})


def __getattr__(name: str) -> object:
    if name in _PACKAGES:
        return __import__(f"offload.{name}", fromlist=["__all__"])
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'offload' has no attribute {name!r}")
    package, _, within = _MODULE_OF[name].partition(".")
    if package == "offload_compiler":
        from offload.compiler_access import compiler_module

        module = compiler_module(within, f"ol.{name}")
    else:
        module = __import__(_MODULE_OF[name], fromlist=[name])
    value = globals()[name] = getattr(module, name)
    return value


def __dir__() -> list[str]:
    return [*_MODULE_OF, "__version__", *_PACKAGES]


def _before_fork() -> None:
    from offload.forks import hold_lazy_steps

    hold_lazy_steps()


def _after_fork() -> None:
    from offload.forks import release_lazy_steps

    release_lazy_steps()


if hasattr(_os, "register_at_fork"):  # now, ahead of every late import
    _os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
