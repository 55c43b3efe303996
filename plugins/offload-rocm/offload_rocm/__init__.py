"""offload's backend for AMD GPUs. This light module imports no driver and no compiler."""

from offload_rocm.hooks import (
    offload_driver,
    offload_fit,
    offload_probe,
    offload_read_image,
    offload_read_part,
    offload_resources,
    offload_target,
)

__all__ = [
    "offload_driver",
    "offload_fit",
    "offload_probe",
    "offload_read_image",
    "offload_read_part",
    "offload_resources",
    "offload_target",
]
