"""Settings from the environment and from offload.toml. The environment wins."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from offload import system
from offload.cpus import usable_cpus
from offload.errors import SettingsError, did_you_mean

FILE_VERSION = 1
MAX_THREADS = 4096

_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True)
_SWITCH |= dict.fromkeys(("0", "false", "no", "off", ""), False)
_SHIFTS = {"K": 10, "M": 20, "G": 30}


class Settings(NamedTuple):
    platforms: str | None
    device: str | None
    threads: int
    cache: str
    trace: str | None
    interpret: bool
    arena_size: int | None
    """None leaves it to each launch."""
    origins: dict[str, str]
    """Where each setting that the user gave came from: a variable's name or a file's path."""
    tune: bool = True


def read_settings() -> Settings:
    path, from_file = _read_file()
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for key, parse in _PARSERS.items():
        variable = f"OFFLOAD_{key.upper()}"
        if text := os.environ.get(variable, "").strip():
            value, origins[key] = text, variable
        elif key in from_file:
            value, origins[key] = from_file[key], f"{key!r} in {path}"
        else:
            continue
        try:
            values[key] = parse(value)
        except ValueError as error:
            raise SettingsError(f"{origins[key]} is {value!r}: {error}") from None
    return Settings(
        platforms=values.get("platforms"),
        device=values.get("device"),
        threads=values.get("threads") or usable_cpus(),
        cache=values.get("cache") or os.path.join(system.user_folder("cache"), "offload"),
        trace=values.get("trace"),
        interpret=values.get("interpret", False),
        arena_size=values.get("arena_size"),
        origins=origins,
        tune=values.get("tune", True),
    )


def _parse_filter(value: object) -> str | None:
    if isinstance(value, list) and all(isinstance(term, str) for term in value):
        value = ",".join(value)
    if not isinstance(value, str):
        raise ValueError('give a filter, such as "gpu,host"')
    return value.strip() or None


def _parse_threads(value: object) -> int:
    text = str(value)
    if not (text.isdecimal() and int(text) <= MAX_THREADS):
        raise ValueError(f"give a whole number from 1 to {MAX_THREADS}, or 0 for every CPU")
    return int(text)


def _parse_size(value: object) -> int:
    text = str(value).upper().removesuffix("B").removesuffix("I")
    number, shift = (text[:-1].strip(), _SHIFTS[text[-1]]) if text[-1:] in _SHIFTS else (text, 0)
    if not (number.isdecimal() and int(number) > 0):
        raise ValueError("give a whole number of bytes, or one with K, M or G, such as 8G")
    return int(number) << shift


def _parse_folder(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("give the path of a folder")
    return os.path.abspath(os.path.expanduser(value))


def _parse_switch(value: object) -> bool:
    if (word := str(value).lower()) not in _SWITCH:
        raise ValueError("give 1 or 0")
    return _SWITCH[word]


def _parse_trace(value: object) -> str | None:
    if (word := str(value).lower()) in _SWITCH:
        return "1" if _SWITCH[word] else None
    if not word.endswith(".json"):
        raise ValueError("give 1 for a log on standard error, or a name that ends in .json")
    return os.path.abspath(os.path.expanduser(str(value)))


_PARSERS: dict[str, Callable[[object], object]] = {
    "platforms": _parse_filter,
    "device": _parse_filter,
    "threads": _parse_threads,
    "cache": _parse_folder,
    "trace": _parse_trace,
    "interpret": _parse_switch,
    "tune": _parse_switch,
    "arena_size": _parse_size,
}


def _find_file() -> str | None:
    if named := os.environ.get("OFFLOAD_CONFIG"):
        return os.path.expanduser(named)
    folder = system.user_folder("config")
    places = (os.path.join(folder, "offload", "offload.toml"), os.path.join(folder, "offload.toml"))
    return next(filter(os.path.isfile, places), None)


def _read_file() -> tuple[str | None, dict[str, Any]]:
    path = _find_file()
    if path is None:
        return None, {}
    import json
    import tomllib

    try:
        with open(path, "rb") as file:
            data = file.read()
        table = tomllib.loads(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise SettingsError(
            f"cannot read {path}: {error.strerror}; correct or unset OFFLOAD_CONFIG"
        ) from None
    except ValueError as error:
        raise SettingsError(f"{path} is not valid TOML in UTF-8: {error}") from None
    table = {key.lower(): value for key, value in table.items()}
    if (version := table.pop("version", FILE_VERSION)) != FILE_VERSION:
        raise SettingsError(
            f"{path} has format version {version!r}, and this offload reads version "
            f"{FILE_VERSION}; upgrade offload"
        )
    for key in table:
        if key not in _PARSERS:
            raise SettingsError(f"{path} has an unknown key {key!r}; {did_you_mean(key, _PARSERS)}")
    return path, table
