"""Finding devices by filter and by image, touching no platform before its turn."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from offload.discovery import hints
from offload.discovery.filters import Filter, FilterSpec, Term, parse_filter
from offload.discovery.image import Contents, ImageSource, contents_of
from offload.discovery.registry import Plugin, installed
from offload.errors import BackendError, NoDeviceError
from offload.ranks import LOCAL, local_rank
from offload.runtime import session as sessions
from offload.runtime.device import Device
from offload.runtime.platform import PlatformState, platform_of
from offload.runtime.state import DeviceState
from offload.trace import traced

Images = ImageSource | Sequence[ImageSource] | None

_MOST_REASONS = 4
_is_kept_to_host = False


def keep_to_host() -> None:
    """From now on, whatever device is asked for is the host's, unless an image needs another."""
    global _is_kept_to_host
    _is_kept_to_host = True


def devices(filter: FilterSpec = None, *, image: Images = None) -> Iterator[Device]:
    """The devices that match a filter and run the image, or all of a list of images.

    The iterator is lazy: stopping early leaves later platforms untouched. Absent and failed
    platforms are skipped, unless the filter names only those.
    """
    return (found.public for found in Search(parse_filter(filter), image))


def device(filter: FilterSpec = None, *, image: Images = None) -> Device:
    """The first of `devices`. With no arguments, the default: OFFLOAD_DEVICE, else host."""
    settings = sessions.current().settings
    return _device(filter, image, settings.device, settings.origins.get("device"))


@traced("device")
def _device(spec: FilterSpec, image: Images, default: str | None, origin: str | None) -> Device:
    chosen = parse_filter(spec)
    if not chosen.text and image is None:
        chosen = parse_filter(default or "host", origin)
    return Search(chosen, image).first()


def search_for_image(image: Contents, on: FilterSpec) -> "Search":
    """Within `on`, else OFFLOAD_DEVICE, else GPUs before CPUs before anything else."""
    chosen, settings = parse_filter(on), sessions.current().settings
    if not chosen.text:
        chosen = parse_filter(settings.device, settings.origins.get("device"))
    if not chosen.wanted:
        kinds = [Term(kind, is_kind=True) for kind in ("gpu", "cpu")]
        owners = image.plugins()
        others = [Term(name) for name, plugin in installed().items() if plugin in owners]
        chosen = chosen._replace(wanted=(*kinds, *others))
    return Search(chosen, image)


def warn_once(platform: PlatformState) -> None:
    if not platform.has_warned:
        platform.has_warned = True
        warnings.warn(f"{platform.plugin.error()}; skipping it", RuntimeWarning, stacklevel=2)


def not_installed(term: Term) -> str:
    if term.is_kind:
        extras = ", ".join(known.name for known in hints.KNOWN_BACKENDS)
        return (
            f"no installed backend offers a {term.name}; install one of the extras {extras}, as "
            'with pip install ".[cuda]" in a clone of offload'
        )
    known = hints.BY_NAME.get(term.name)
    return "not installed" + (f": {known.advice}" if known else "")


class Search:
    """One pass over the platforms, which remembers why it passed each over."""

    def __init__(self, chosen: Filter, image: Images | Contents) -> None:
        if _is_kept_to_host and image is None:
            terms = (term if term.name == "host" else Term("host") for term in chosen.wanted)
            chosen = Filter(chosen.text, tuple(terms) or (Term("host"),), ())
        self._filter = chosen
        sources: Any = image if isinstance(image, list | tuple) else [image] * (image is not None)
        self._images = [
            source if isinstance(source, Contents) else contents_of(source) for source in sources
        ]
        self.passed_over = {
            known.name: f"not installed: {known.advice}"
            for image in self._images
            for known in image.uninstalled()
        }
        self._broken: list[PlatformState] = []
        self._absent: list[PlatformState] = []
        self._any_started = False

    def __iter__(self) -> Iterator[DeviceState]:
        seen: set[DeviceState] = set()
        for term in self._filter.wanted or [Term(name) for name in installed()]:
            if not term.plugins() and not (term.is_kind and self._images):
                self.passed_over[term.name] = not_installed(term)
            for found in self._matching(term):
                if found not in seen and self._is_allowed(found) and self._runs_images(found):
                    seen.add(found)
                    self._warn_of_broken()
                    yield found
        if self._filter.wanted and not self._any_started:
            if self._broken:
                raise self._broken[0].plugin.error()
            if self._absent and not any(term.is_kind for term in self._filter.wanted):
                raise self.explain()
        self._warn_of_broken()

    def first(self) -> Device:
        for found in self:
            return found.public  # type: ignore[no-any-return]
        raise self.explain()

    @classmethod
    def refusal(cls, image: Contents, device: DeviceState) -> NoDeviceError:
        search, plugin = cls(parse_filter(None), image), device.plugin
        why = search._mismatch(plugin, device.description.name, device.description.arch)
        return NoDeviceError(f"{device.term} does not run {image.describe()}: {why}")

    def why_unvisited(self, plugin: Plugin) -> str:
        for why in filter(None, (image.why_no_use_for(plugin) for image in self._images)):
            return f"not loaded: {why}"
        if not self._filter.admits(plugin):
            return "not loaded: the filter does not name it"
        return "not needed: an earlier backend runs it"

    def explain(self) -> NoDeviceError:
        goals = [f"matches {self._filter.text!r}"] if self._filter.text else []
        goals += [f"runs {image.describe()}" for image in self._images]
        lines = [f"\n  {name:<7} {why}" for name, why in self.passed_over.items()]
        return NoDeviceError(f"no device here {' and '.join(goals)}{''.join(lines)}")

    def _warn_of_broken(self) -> None:
        for platform in self._broken:
            warn_once(platform)

    def _matching(self, term: Term) -> Iterator[DeviceState]:
        if term.selector == LOCAL:
            yield from self._for_this_rank(term)
        else:
            yield from self._selected(term)

    def _for_this_rank(self, term: Term) -> list[DeviceState]:
        """The device that a backend has made for it, or else its turn among all that match."""
        rank, every = local_rank(), self._selected(term._replace(selector=None))
        if rank is None:
            return list(itertools.islice(every, 1))
        found = list(self._selected(term)) or list(every)
        return found and [found[rank.number % len(found)]]

    def _selected(self, term: Term) -> Iterator[DeviceState]:
        listed: list[DeviceState] = []
        for plugin in term.plugins():
            for found in self._devices_of(plugin):
                facts = found.description
                if term.is_kind and (facts.kind != term.name or _same_card(found, listed)):
                    continue
                if isinstance(term.selector, str):
                    is_match = (facts.label or "").lower() == term.selector
                else:
                    is_match = not facts.named_only and term.selector in (None, len(listed))
                if not facts.named_only:
                    listed.append(found)
                if is_match:
                    yield found
                    if term.selector is not None:
                        return
        if listed:
            has = ", ".join(found.term for found in listed)
            self.passed_over.setdefault(term.name, f"has only {has}")

    def _devices_of(self, plugin: Plugin) -> list[DeviceState]:
        platform, session = platform_of(plugin), sessions.current()
        try:
            why_not = self._rule_out(platform, session)
            if why_not is None:
                found = platform.start(session)
                self._any_started = True
                return found
        except NoDeviceError:
            state, why_not = platform.status()
            if state == "absent":
                self._absent.append(platform)
                why_not = f"no hardware or driver: {why_not}"
        except BackendError:
            session.check_open(platform)
            self._broken.append(platform)
            why_not = f"broken: {platform.status()[1]}"
        self.passed_over[plugin.name] = str(why_not)
        return []

    def _rule_out(self, platform: PlatformState, session: sessions.Session) -> str | None:
        """A reason to leave the platform's driver alone."""
        plugin = platform.plugin
        if self._filter.rules_out(plugin):
            return "not loaded: the filter excludes it"
        for why in filter(None, (image.why_no_use_for(plugin) for image in self._images)):
            return f"not loaded: {why}"
        if self._images and session not in platform.devices:
            present = platform.probe(session)
            if present and not any(self._suits(plugin, arch) for arch in present):
                return f"not initialised: {self._mismatch(plugin, 'its hardware', present[0])}"
        return None

    def _is_allowed(self, found: DeviceState) -> bool:
        for term in self._filter.unwanted:
            if found.plugin in term.plugins() and (
                found.description.kind == term.name
                if term.selector is None
                else found in self._matching(term)
            ):
                self.passed_over[found.plugin.name] = f"the filter excludes {found.term}"
                return False
        return True

    def _runs_images(self, found: DeviceState) -> bool:
        plugin = found.plugin
        if self._suits(plugin, found.description.arch):
            return True
        self.passed_over[plugin.name] = self._mismatch(
            plugin, found.description.name, found.description.arch
        )
        return False

    def _suits(self, plugin: Plugin, arch: str) -> bool:
        return all(image.fits(plugin, arch) for image in self._images)

    def _mismatch(self, plugin: Plugin, name: str, arch: str) -> str:
        fits = [fit for image in self._images for _, fit in image.judge(plugin, arch)]
        reasons = dict.fromkeys(fit.reason for fit in fits if fit.rank is None and fit.reason)
        return "; ".join([f"{name} is {arch}", *list(reasons)[:_MOST_REASONS]])


def _same_card(found: DeviceState, others: list[DeviceState]) -> bool:
    """Under another driver. What one driver lists apart are parts of a card, such as its tiles."""

    def driver(device: DeviceState) -> object:
        return device.plugin, device.description.details.get("driver")

    identity = found.description.identity
    return identity is not None and any(
        other.description.identity == identity and driver(other) != driver(found)
        for other in others
    )
