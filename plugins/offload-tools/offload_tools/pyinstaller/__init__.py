"""Hooks for PyInstaller, which finds this folder through an entry point."""

import os


def get_hook_dirs() -> list[str]:
    return [os.path.dirname(__file__)]
