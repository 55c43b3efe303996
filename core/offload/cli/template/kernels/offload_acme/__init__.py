"""The acme backend. Importing it must not import a vendor's library."""

from .hooks import offload_driver, offload_fit, offload_probe, offload_read_image, offload_target

__all__ = ["offload_driver", "offload_fit", "offload_probe", "offload_read_image", "offload_target"]
