from offload_tools.pyinstaller.collecting import hook

__all__ = ["hook"]
