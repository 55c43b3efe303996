"""The methods of dicts, in the kernel language. A dict is a list of keys and one of values."""

from typing import Any

from offload_compiler.stdlib import hashing


def _position(keys: Any, chains: Any, key: Any) -> int:
    if (at := hashing.find(keys, chains, key)) < 0:
        raise KeyError("the dict lacks the key")
    return at


def item_at(items: Any, position: int) -> Any:
    return items[position]


def get_item(keys: Any, chains: Any, values: Any, key: Any) -> Any:
    return values[_position(keys, chains, key)]


def set_item(keys: Any, chains: Any, values: Any, key: Any, value: Any) -> None:
    if (at := hashing.find(keys, chains, key)) < 0:
        keys.append(key)
        values.append(value)
        hashing.catch_up(keys, chains)
    else:
        values[at] = value


def get(keys: Any, chains: Any, values: Any, key: Any, default: Any = None, /) -> Any:
    at = hashing.find(keys, chains, key)
    return default if at < 0 else values[at]


def setdefault(keys: Any, chains: Any, values: Any, key: Any, default: Any, /) -> Any:
    if hashing.find(keys, chains, key) < 0:
        set_item(keys, chains, values, key, default)
    return get_item(keys, chains, values, key)


def pop(keys: Any, chains: Any, values: Any, key: Any, /, *default: Any) -> Any:
    if default and hashing.find(keys, chains, key) < 0:
        (value,) = default
        return value
    at = _position(keys, chains, key)
    keys.pop(at)
    hashing.forget(chains)
    hashing.catch_up(keys, chains)
    return values.pop(at)


def clear(keys: Any, chains: Any, values: Any, /) -> None:
    keys.clear()
    values.clear()
    hashing.forget(chains)


METHODS = {method.__name__: method for method in (clear, get, pop, setdefault)}
