"""Write a kernel once in Python, and run it on any backend that is installed.

Each name is imported at its first use, so `import offload` costs next to nothing. Type checkers
read `__init__.pyi`.
"""

__version__ = "0.1.0+src"

_EXPORTS = {
    "errors": (
        "BackendError CompileError ImageError LaunchError NoDeviceError OffloadError "
        "OutOfMemoryError"
    ),
    "language.algorithms.reduce": "max min sum",
    "language.algorithms.scan": "cumsum",
    "language.algorithms.sort": "sort",
    "language.bits": "bitcast fma leading_zeros popcount trailing_zeros",
    "language.intrinsics": (
        "atomic_add atomic_and atomic_cas atomic_exchange atomic_max atomic_min atomic_or "
        "atomic_xor ballot barrier global_id global_size group_count group_id group_max "
        "group_min group_scan group_size group_sum host_call lane_id local_id private shared "
        "shuffle subgroup_size"
    ),
    "language.kernel": "Kernel function kernel",
    "language.random": "philox random_normal random_uniform",
    "language.types": ("Array1D Array2D Array3D Array4D f16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64"),
    "programs.building": "build",
    "programs.program": "Program load",
    "runtime.array": "Array",
    "runtime.device": "Device",
    "plugins.image": "Image",
    "runtime.lifecycle": "ALL init shutdown",
    "runtime.platform": "Platform platforms",
    "runtime.queue": "Event Queue",
    "runtime.selection": "device devices",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}

# A star import must not hide Python's own min, max and sum.
__all__ = sorted(_MODULE_OF.keys() - {"max", "min", "sum"})


def __getattr__(name: str) -> object:
    if name == "streams":
        return __import__("offload.streams", fromlist=["run"])
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'offload' has no attribute {name!r}")
    module = __import__(f"offload.{_MODULE_OF[name]}", fromlist=[name])
    value = globals()[name] = getattr(module, name)
    return value


def __dir__() -> list[str]:
    return [*_MODULE_OF, "__version__", "streams"]
