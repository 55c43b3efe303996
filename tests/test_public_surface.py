"""What programs may rely on. A line that leaves public_surface.txt breaks one of them.

After adding to the surface: python tests/test_public_surface.py > tests/public_surface.txt
"""

import argparse
import importlib
import inspect
import re
import sys
from pathlib import Path

import offload as ol
from offload import backend, cli, errors, settings
from offload.backend import hooks

HERE = Path(__file__).resolve().parent
HELPERS = ("lowered", "addresses", "dlpack", "formats", "probing")


def _shown():
    """The words of the manual and of the plugin template."""
    template = Path(cli.__file__).with_name("template")
    paths = [*HERE.parent.glob("docs/*.md"), *template.rglob("*.py")]
    texts = [path.read_text() for path in paths if path.name != "architecture.md"]
    return set(re.findall(r"\w+", " ".join(texts)))


def _signature(name, function):
    """A line for each parameter, so that adding one changes no other."""
    yield name + " (abstract)" * getattr(function, "__isabstractmethod__", False)
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        if parameter.name != "self":
            yield f"{name}({place}: {parameter.name}{default})"


def _describe(name, value):
    if inspect.isfunction(value):
        yield from _signature(name, value)
        return
    yield name
    if not (inspect.isclass(value) and value.__module__.startswith("offload")):
        return
    if issubclass(value, BaseException):
        yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-2])
    yield from (f"{name}[{n}] is {field}" for n, field in enumerate(getattr(value, "_fields", ())))
    hidden_bases = [base for base in value.__mro__[1:] if base.__name__ == "_PluginTarget"]
    owners = value.__mro__[:-1] if value is ol.Array else [value, *hidden_bases]
    members = {name: member for owner in owners[::-1] for name, member in vars(owner).items()}
    for member in {*members, *inspect.get_annotations(value)}:
        is_protocol = re.fullmatch(r"__(dlpack\w*|cuda\w+|array|await|enter|getitem|len)__", member)
        if not member.startswith("_") or is_protocol:
            yield from _describe(f"{name}.{member}", members.get(member))


def _own_names(module):
    listed = (n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__)
    return getattr(module, "__all__", None) or [name for name in listed if name[0] != "_"]


def _flags():
    for command in cli._summaries():
        parser = argparse.ArgumentParser()
        cli._command(command).add_arguments(parser)
        yield f"$ offload {command}"
        for action in parser._actions:
            if type(action).__name__ != "_Weight":  # those depend on what is installed
                yield from (f"$ offload {command} {flag}" for flag in action.option_strings)


def surface():
    helpers = [importlib.import_module(f"offload.backend.{name}") for name in HELPERS]
    modules = {
        module: _own_names(module) for module in (ol.mpi, ol.streams, backend, errors, *helpers)
    }
    modules[ol] = [name for name in dir(ol) if not name.startswith("_")]
    modules[backend] = [name for name in backend.__all__ if name != "Target"]  # it may change
    modules[hooks] = [name for name in vars(hooks) if name.startswith("offload_")]
    lines = {*_flags(), *(f"setting {key}" for key in settings._PARSERS)}
    for module, names in modules.items():
        for name in names:
            lines.update(_describe(f"{module.__name__}.{name}", getattr(module, name)))
    shown = _shown()
    pattern = r"offload\.(?:backend(?:\.hooks)?|errors)\.([\w.]+)"
    for_plugins = (re.match(pattern, line) for line in lines)
    unshown = {m.string for m in for_plugins if m and not shown >= {*m[1].split(".")[-2:]}}
    return sorted(lines - unshown)


def test_nothing_has_gone_and_nothing_came_by_accident():
    promised, actual = set((HERE / "public_surface.txt").read_text().splitlines()), set(surface())
    assert promised - actual == set()
    assert actual - promised == set()


def test_type_checkers_and_the_reference_know_each_name():
    stub = Path(ol.__file__).with_suffix(".pyi").read_text()
    reference = (HERE.parent / "docs/reference.md").read_text()
    for name in (name for name in dir(ol) if not name.startswith("_")):
        assert f" as {name}\n" in stub
        assert f"`{name}`" in reference


if __name__ == "__main__":
    sys.stdout.write("\n".join(surface()) + "\n")
