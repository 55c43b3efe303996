"""With this folder on PYTHONPATH, offload loads code and starts its compiler as on macOS."""

from offload import system

system.IS_LINUX = False
