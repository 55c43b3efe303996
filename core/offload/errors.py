"""Every error that offload raises. Each is also the built-in that a Python user would catch."""

from collections.abc import Iterable


class OffloadError(Exception):
    """The base of all of offload's errors."""


class NoDeviceError(OffloadError, LookupError, RuntimeError):
    """No device matches a filter or runs an image."""


class FilterError(NoDeviceError, ValueError):
    """A filter is malformed, or has a name that nothing answers to."""


class SettingsError(OffloadError, ValueError):
    """An environment variable or the configuration file has a bad value."""


class UsageError(OffloadError, ValueError):
    """A command was given what it cannot use."""


class BackendError(OffloadError, RuntimeError):
    """A backend is broken, or can no longer be used."""


class CompilerMissingError(BackendError, AttributeError):
    """A name belongs to the kernel compiler, which is not installed."""


class ImageError(OffloadError, ValueError):
    """A device image cannot be read."""


class LaunchError(OffloadError, ValueError, TypeError):
    """A shape or an argument does not suit the operation."""


class RaceError(LaunchError):
    """A launch's result would depend on the order of its work-items."""


class SymbolError(OffloadError, KeyError):
    """A program has no kernel or variable of that name."""

    def __str__(self) -> str:
        return str(self.args[0])  # a KeyError would quote it


class ViewError(LaunchError, IndexError):
    """An index does not select a view of an Array."""


class OutOfMemoryError(OffloadError, MemoryError):
    """A device has too little free memory."""


class CompileError(OffloadError, TypeError, ValueError):
    """A kernel cannot be compiled."""

    filename: str | None = None
    lineno: int | None = None


class GradientError(CompileError):
    """A value that matters to a gradient goes through something that has no rule."""


class KernelError(OffloadError):
    """A fault inside a running kernel."""

    filename: str | None = None
    lineno: int | None = None


class KernelIndexError(KernelError, IndexError):
    pass


class KernelKeyError(KernelError, KeyError):
    __str__ = Exception.__str__  # a KeyError would quote it


class KernelZeroDivisionError(KernelError, ZeroDivisionError):
    pass


class KernelOverflowError(KernelError, OverflowError):
    pass


class KernelValueError(KernelError, ValueError):
    pass


class KernelTypeError(KernelError, TypeError):
    pass


class KernelRuntimeError(KernelError, RuntimeError):
    pass


class KernelRecursionError(KernelError, RecursionError):
    pass


class KernelAssertionError(KernelError, AssertionError):
    pass


class KernelUnboundLocalError(KernelError, UnboundLocalError):
    pass


class KernelMemoryError(KernelError, OutOfMemoryError):
    pass


KERNEL_ERRORS: dict[str, type[KernelError]] = {
    error.__name__.removeprefix("Kernel"): error for error in KernelError.__subclasses__()
} | {"Exception": KernelError}


class KernelGradientError(KernelError, GradientError):
    """Only a derivative's own code raises it."""


def located_error(filename: str, line: int, excerpt: str, problem: str, cure: str) -> CompileError:
    error = CompileError(f"{filename}:{line}: {problem}\n{excerpt}\n{cure}".rstrip())
    error.filename, error.lineno = filename, line
    return error


def describe(error: BaseException) -> str:
    """One line for an error that is quoted inside another message."""
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # its own __str__ is broken
        return type(error).__name__


def printable(text: str) -> str:
    """Text from outside, with whatever could steer a terminal spelled out."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, else all of them."""
    import difflib

    choices = sorted(known)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"the choices are {', '.join(choices)}" if choices else "there are none"
