"""From a call of a compiled kernel to the device that runs it."""
