"""The commands `run` and `doctor`, what they share with the compiler's, and PyInstaller's hooks."""
