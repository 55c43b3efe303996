"""Each kind of value, with all that a kernel can do with it. See `protocol`."""
