"""Devices, memory, queues and launches. A backend with no compiler passes these too."""
