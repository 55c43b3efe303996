"""offload's backend for the CPU. This light module imports no driver and no compiler."""

from offload_host.hooks import offload_driver, offload_fit, offload_read_image, offload_target

__all__ = ["offload_driver", "offload_fit", "offload_read_image", "offload_target"]
