"""Filters: terms such as `cuda:1`, `gpu` and `-rocm`, resolved to backends from metadata."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from offload.discovery import hints
from offload.discovery.registry import Plugin, installed
from offload.errors import FilterError, did_you_mean

FilterSpec = str | Iterable[str] | None

_KINDS = ("cpu", "gpu")
_TERM = re.compile(r"(-?)\s*(\w[\w.-]*)\s*(?::\s*(\w[\w.-]*))?")


class Term(NamedTuple):
    name: str
    """A backend, installed or only known, or a kind. Aliases are resolved."""
    is_kind: bool = False
    selector: int | str | None = None

    def plugins(self) -> list[Plugin]:
        """The installed plugins that could have a matching device, in order."""
        return [
            plugin
            for plugin in installed().values()
            if (self.name in plugin.manifest.kinds if self.is_kind else self.name == plugin.name)
        ]


class Filter(NamedTuple):
    text: str
    wanted: tuple[Term, ...]
    """In order of preference. Empty means everything."""
    unwanted: tuple[Term, ...]

    def rules_out(self, plugin: Plugin) -> bool:
        """Whether the exclusions leave the plugin no device."""
        whole = [term for term in self.unwanted if term.selector is None]
        kinds = {term.name for term in whole if term.is_kind}
        declared = plugin.manifest.kinds
        return Term(plugin.name) in whole or bool(declared and declared <= kinds)

    def admits(self, plugin: Plugin) -> bool:
        wanted = not self.wanted or any(plugin in term.plugins() for term in self.wanted)
        return wanted and not self.rules_out(plugin)


def parse_filter(spec: FilterSpec, origin: str | None = None) -> Filter:
    """`origin` tells the user where a filter came from, if it was not an argument."""
    items = [spec] if isinstance(spec, str) else [] if spec is None else spec
    if isinstance(items, Iterable):
        items = list(items)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise FilterError(f'a filter is text such as "gpu,host", or a list of terms; not {spec!r}')
    words = [word.strip() for item in items for word in item.lower().split(",") if word.strip()]
    text = ",".join(words)
    where = f"the filter {text!r}" + (f" (from {origin})" if origin else "")
    wanted: list[Term] = []
    unwanted: list[Term] = []
    for word in words:
        match = _TERM.fullmatch(word)
        if match is None:
            raise FilterError(
                f"{where} has a malformed term {word!r}; write [-]name[:index or :label], "
                "with commas between terms"
            )
        minus, name, selector = match.groups()
        (unwanted if minus else wanted).append(_resolve(name, selector, where))
    return Filter(text, tuple(wanted), tuple(unwanted))


def _resolve(name: str, selector_text: str | None, where: str) -> Term:
    selector = int(selector_text) if selector_text and selector_text.isdecimal() else selector_text
    plugins = installed()
    if name in plugins:
        return Term(name, selector=selector)
    aliases = {
        alias: Term(plugin.name, selector=label)
        for plugin in reversed(plugins.values())
        for alias, label in plugin.manifest.aliases.items()
    }
    if (term := aliases.get(name)) is not None:
        if term.selector is None:
            return term._replace(selector=selector)
        if selector is not None:
            raise FilterError(f"in {where}, {name!r} is one device already; drop ':{selector}'")
        return term
    kinds = {*_KINDS, *(kind for plugin in plugins.values() for kind in plugin.manifest.kinds)}
    if name in kinds:
        return Term(name, is_kind=True, selector=selector)
    if name in hints.BY_NAME:
        return Term(hints.BY_NAME[name].name, selector=selector)
    known = {*plugins, *aliases, *kinds, *hints.BY_NAME}
    raise FilterError(f"{where} names an unknown backend {name!r}; {did_you_mean(name, known)}")
