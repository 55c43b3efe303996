"""offload's backend for Vulkan. This light module imports no driver and no compiler."""

from offload_vulkan.hooks import (
    offload_driver,
    offload_fit,
    offload_probe,
    offload_read_image,
    offload_target,
)

__all__ = ["offload_driver", "offload_fit", "offload_probe", "offload_read_image", "offload_target"]
