"""`init` and `shutdown`: optional, reference-counted control of which backends start, and when."""

import enum
from collections.abc import Callable, Iterable

from offload import trace
from offload.discovery.filters import Filter, Term, parse_filter
from offload.discovery.registry import installed
from offload.errors import BackendError, NoDeviceError
from offload.runtime import session as sessions
from offload.runtime.platform import Platform, PlatformState, platform_of
from offload.runtime.selection import not_installed, warn_once
from offload.runtime.session import Session
from offload.settings import read_settings


class _Everything(enum.Enum):
    ALL = "ALL"

    def __repr__(self) -> str:
        return "offload.ALL"


ALL = _Everything.ALL

Choice = str | Iterable[str] | Callable[[Platform], object] | _Everything | None


class _Reference:
    """What `init` returns. As a context manager it calls `shutdown` at the end of the block."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __enter__(self) -> None:
        return None

    @trace.traced("shutdown")
    def __exit__(self, *_: object) -> None:
        sessions.release(self._session)

    def __repr__(self) -> str:
        return "<offload reference>"


def init(platforms: Choice = None) -> _Reference:
    """Add a reference to the runtime; `shutdown` takes it away.

    None or []: every backend is available, lazily. ol.ALL: all of them, initialised now. A list of
    names: only those and host, initialised now. A callable: it is given each Platform before its
    import, and says whether to keep it. A nested call never narrows the choice.
    """
    if sessions.active() is None:
        trace.configure(read_settings().trace)
    return _init(platforms)


@trace.traced("init")
def _init(choice: Choice) -> _Reference:
    everything = [platform_of(plugin) for plugin in installed().values()]
    named: Filter | None = None
    if choice is ALL:
        kept, why = everything, ""
    elif callable(choice):
        kept, why = [p for p in everything if choice(p.public)], "the callback given to ol.init()"
    elif (named := parse_filter(choice)).text:
        kept = [p for p in everything if p.name == "host" or named.admits(p.plugin)]
        why = f"ol.init({named.text.split(',')})"
    else:
        return _Reference(sessions.acquire(None))

    session = sessions.acquire({p.name: why for p in everything if p not in kept})
    with session.lock:
        readmitted = {
            p.name: session.excluded.pop(p.name) for p in kept if p.name in session.excluded
        }
    try:
        if choice is ALL:
            _start_all(session, everything)
        elif named is not None:
            for term in (Term("host"), *named.wanted):
                _start_named(session, term, kept)
    except BaseException:
        session.excluded.update({n: w for n, w in readmitted.items() if not _started(n, session)})
        sessions.release(session)
        raise
    return _Reference(session)


@trace.traced("shutdown")
def shutdown() -> None:
    """Take away one of `init`'s references. The last finishes pending work and frees all."""
    if (session := sessions.active()) is not None:
        sessions.release(session)


def _started(name: str, session: Session) -> bool:
    return session in platform_of(installed()[name]).devices


def _start_all(session: Session, platforms: list[PlatformState]) -> list[Exception]:
    errors: list[Exception] = []
    for platform in platforms:
        try:
            platform.start(session)
        except NoDeviceError as error:
            errors.append(error)
        except BackendError as error:
            errors.append(error)
            warn_once(platform)
    return errors


def _start_named(session: Session, term: Term, kept: list[PlatformState]) -> None:
    platforms = [p for p in map(platform_of, term.plugins()) if p in kept]
    if not platforms:
        raise NoDeviceError(f"cannot initialise {term.name}: {not_installed(term)}")
    if len(platforms) == 1:
        platforms[0].start(session)
    elif len(errors := _start_all(session, platforms)) == len(platforms):
        raise errors[0]
