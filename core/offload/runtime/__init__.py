"""Platforms, devices, queues and arrays: steps 2 and 3 of laziness, above the drivers."""
