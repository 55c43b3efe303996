"""Where a program's time goes: `ol.profile` and `offload profile`."""
